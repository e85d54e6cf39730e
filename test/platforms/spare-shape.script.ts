// Prints, for each environment named, the shapes of the machines that its real platform would be asked for.
// "prepare" seals a live release and plans a spare. "take" plans each kind of run on that spare. No cloud is called.
import { loadConfig } from "../../src/config/load.js";
import { realWorld } from "../../src/environment/real-world.js";
import { planMachine, sealInputs } from "../../src/rollout/machines/inputs.js";
import { initialState } from "../../src/rollout/model/ledger.js";
import { planSpare, shapeOf } from "../../src/rollout/spare/shape.js";
import { newReader } from "../../src/rollout/world.js";
import { openStore } from "../../src/state/stores/open.js";

const [task, ...environments] = process.argv.slice(2);
const live = { id: "r1-aaaaaa", version: "v1", stacks: [], machines: [] };
const spare = { id: "r2-bbbbbb", version: null, stacks: [], machines: [] };
const BALANCER = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:listener/app/shop/1/2";

async function shapesIn(environment: string) {
  const config = await loadConfig({ environment });
  const world = await realWorld(config, await openStore(config), () => {}, false);
  await world.prepareStore();
  const state = { ...initialState("0a1b2c3d"), address: { address: { host: "203.0.113.7", id: BALANCER } } };
  const reader = newReader({ world, state, signal: AbortSignal.timeout(60_000), limits: {} });
  if (task === "prepare") {
    const { shape } = (await planSpare(reader, spare)).builtFrom;
    await sealInputs(reader, live, (await planMachine(reader, live)).sealed, {});
    return shape;
  }
  state.releases = [{ ...live, proven: true, closedDoors: world.compute.doors() }];
  const shapeFor = async (version: string, origin = {}) => {
    const { request, builtFrom } = await planMachine(reader, { ...spare, version }, origin);
    if (origin.rebuild && !builtFrom.hasOwnInputs) throw new Error("The rebuild did not use the sealed inputs.");
    return shapeOf(world, request);
  };
  return {
    deploy: await shapeFor("v2"),
    restart: await shapeFor("v1", { imageOf: live }),
    rebuild: await shapeFor("v1", { rebuild: { target: live, currentConfig: false } }),
  };
}

const shapes = {};
for (const name of environments) shapes[name] = await shapesIn(name).catch(({ code, message }) => ({ code, message }));
console.log(JSON.stringify(shapes));
