// The steps that make a spare. None of them has a version or a variable of the app, and none starts a container.
import { CutoverError } from "../../contracts/errors.js";
import type { RegistryLogin, StockOrder } from "../../contracts/remote.js";
import { fact, remember, rememberAs } from "../loop/seen.js";
import { settingsOf } from "../loop/settings.js";
import { defineStep } from "../loop/step.js";
import { bringStackUp } from "../machines/create.js";
import { ifAtHand, sealedService } from "../machines/inputs.js";
import { unseal } from "../machines/sealed.js";
import { onEach } from "../machines/ssh.js";
import { machineContext } from "../machines/stack-context.js";
import { layersBefore } from "../model/layout.js";
import { label, withRole } from "../model/queries.js";
import type { Spare } from "../model/spare.js";
import { MACHINE, type Release } from "../model/state.js";
import { awaitBoot, installOn } from "../service/set-up.js";
import type { Reader } from "../world.js";
import { OBJECTION } from "./examine.js";
import { contextWithoutVersion, planSpare, spareInputs } from "./shape.js";

/** This command has finished a spare. */
export const SPARE_MADE = fact("new-run");

export const intendSpareStep = defineStep<{ id: string }, null>({
  name: "intend-spare",
  async perform(context, { id }) {
    // An input that reads the version is found here, before the journal has anything to clean up.
    await spareInputs(context, { id, version: null, stacks: [], machines: [] });
    await context.record({ type: "spare-intended", release: id, settings: settingsOf(context.world) });
    return null;
  },
  respond: (_, { id }) => [rememberAs(OBJECTION, null, id)],
  describe: () => null,
  predict: () => ({ found: null }),
});

export const createSpareStep = defineStep<{ release: Spare }, null>({
  name: "create-spare",
  perform: (context, { release }) =>
    context.show("create", `Create ${label(release)}`, async () => {
      const { call, builtFrom } = await planSpare(context, release);
      const layer = { scope: "machine", name: MACHINE } as const;
      const args = { release, layer, verifyLimitMs: null, allowDelete: false };
      const machines = await bringStackUp(context, args, call, builtFrom);
      return [null, machines?.map(({ id }) => `machine ${id}`).join(", ")];
    }),
  respond: () => [],
  describe: () => null,
  predict: () => ({ found: null }),
});

export const stockStep = defineStep<{ release: Spare; deadlineMs: number }, null>({
  name: "stock",
  perform: (context, args) =>
    context.show("stock", `Install Docker on ${label(args.release)}, and pull what it can`, async (progress) => {
      const { world } = context;
      const { release: spare } = args;
      const order = { ...(await imagesFor(context, spare)), onProgress: progress };
      const failures = await onEach(spare, async (machine) => {
        await awaitBoot(context, args, machine, progress);
        return installOn(context, args, { machine, progress }, (host, signal) =>
          world.remote.stock(host, order, signal),
        );
      });
      for (const failure of failures.flat())
        world.emit({ type: "warning", message: `The next release has more to pull: ${failure.replace(/\.$/, "")}.` });
      await context.record({ type: "spare-stocked", release: spare.id });
      return [null];
    }),
  respond: () => [remember(SPARE_MADE)],
  describe: () => null,
  predict: () => ({ found: null }),
});

/** The images that are known without a version. One that the config or the store cannot name is left out. */
async function imagesFor(reader: Reader, spare: Spare): Promise<Omit<StockOrder, "onProgress">> {
  const { service } = reader.world.config;
  const context = await contextWithoutVersion(reader, spare);
  const proxyImage = service ? await ifAtHand(reader, service.proxyImage(context)) : null;
  const live = withRole(reader.state, "live");
  const { past } = reader.state;
  const releases = [
    past.find(({ id }) => id === live?.id),
    past.findLast(({ id, avoid }) => id !== live?.id && !avoid),
  ];
  const images: StockOrder["images"] = [];
  for (const release of releases) {
    const digest = release?.digests?.image;
    const image = release && digest ? (await sealedService(reader, release))?.image : undefined;
    if (digest && image && !images.some((one) => one.digest === digest)) images.push({ image, digest });
  }
  return { proxyImage, images, login: live?.service && images.length > 0 ? await loginFor(reader, live) : null };
}

/** Today's login, if this runner has it. Otherwise the one that the live release was pulled with. */
async function loginFor(reader: Reader, live: Release): Promise<RegistryLogin | null> {
  const { config } = reader.world;
  const context = await machineContext(reader, live, layersBefore(config, MACHINE));
  const today = config.service && (await ifAtHand(reader, config.service.login(context)));
  const login = today ?? (await unseal(reader, live.id, "login"));
  return login instanceof CutoverError ? null : login;
}
