// The local platform in this process, doing by hand what its plugin does for the engine.
import { local, localKeys } from "../../src/config/platforms/local.js";
import { createAddress } from "../../src/platforms/local/address.js";
import { createMachine } from "../../src/platforms/local/machines.js";
import { openPlatform } from "../../src/platforms/registry.js";
import { get } from "./load.js";
import { oneMachineAtATime } from "./one-machine.js";
import { createProject } from "./project.js";
import { until } from "./until.js";

export const signal = new AbortController().signal;
export const environmentId = "e1";

const original = { ...process.env };
afterEach(() => void (process.env = { ...original }));

/** A host with no machines yet. What this process starts from now on belongs to its project. */
export async function createHost() {
  const project = await createProject();
  process.env = Object.fromEntries(Object.entries(project.env).filter(([, value]) => value !== undefined));
  return project;
}

export async function openSite(
  project,
  { app = "shop", port = project.port, maxErrorRate = undefined, ...options } = {},
) {
  const site = { app, environment: "test", port };
  const definition = local({ port, command: ["node", "app.mjs"], ...options });
  const context = { ...site, directory: project.directory, endpoint: { protocol: "http" }, maxErrorRate };
  const parts = await openPlatform({ ...definition, options: localKeys.parse(definition.options) }, context);
  const platform = oneMachineAtATime(parts);
  const address = { host: "127.0.0.1", port };

  async function create(version: string) {
    const context = { app, environment: "test", version, release: `r-${version}`, outputs: {} };
    const { args } = platform.releaseProgram({ environmentId, context, inputs: await platform.machineInputs(context) });
    const { id, port } = await createMachine(args);
    return { id, port, host: "127.0.0.1", url: `http://127.0.0.1:${port}`, environmentId, release: context.release };
  }

  return {
    platform,
    router: parts.router,
    address,
    create,
    createAddress: (id = environmentId) => createAddress(site, id, options.balancer ? "balancer" : "forwarder"),
    /** Creates a machine and waits until it answers. */
    async boot(version: string) {
      const machine = await create(version);
      await until(`${version} answers`, () => get(machine.url).catch(() => null));
      return machine;
    },
    move: (to) => platform.move({ environmentId, address, addressStack: "address", to }, signal),
    holder: () => platform.holder(address, signal),
    locate: ({ id }) => platform.locate(id, address, signal),
    remove: (machine) => platform.removeMachine(machine, signal),
  };
}
