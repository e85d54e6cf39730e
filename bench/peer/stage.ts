// What all sides have in common: one registry, the same images, and the same kind of guest.
import { randomBytes } from "node:crypto";
import { startBed } from "../../test/real/bed/bed.js";
import { appImage, imageOf, layerOf, runtimeLayer } from "../../test/real/bed/images.js";
import { atEnd } from "../support/rig.js";
import type { Choices } from "./choices.js";

export const APP = { name: "shop", port: 8080, check: "/healthz" };

const BIG_LAYER_BYTES = 500_000_000;

export async function openStage(choices: Choices) {
  const has = (variant: Choices["variants"][number]) => choices.variants.includes(variant);
  const { registry, database, stop } = await startBed("digitalocean");
  atEnd(stop);
  // Kamal always logs in, so every side pulls from the registry that needs a login.
  const repository = `${registry.private}/${APP.name}`;
  const base = [
    runtimeLayer(),
    ...(has("big-image") ? [layerOf({ "/opt/ballast": randomBytes(BIG_LAYER_BYTES) })] : []),
  ];
  const pushed = new Map<string, Promise<unknown>>();

  /** Versions differ in their last layer only. Kamal refuses an image without the label. */
  function imageFor(version: string) {
    const own = appImage({ build: version }, "").layers.at(-1);
    return imageOf([...base, own], { Cmd: ["app", "serve"], Labels: { service: APP.name } });
  }

  return {
    ...{ has, repository, machines: choices.machines },
    login: { server: registry.private, ...registry.login },
    /** For the commands of every side. */
    variables: { REDIS_URL: database.url, REGISTRY_PASSWORD: registry.login.password, SETTING: "0" },

    async push(version: string): Promise<void> {
      if (!pushed.has(version)) pushed.set(version, registry.pushImage(`${repository}:${version}`, imageFor(version)));
      await pushed.get(version);
    },

    /** Each side has a cloud of its own, because a stand-in cloud has only one address for balancers. */
    async newBed() {
      const bed = await startBed("digitalocean");
      atEnd(bed.stop);
      Object.assign(bed.nextDisk, { files: { ...registry.guestFiles }, freeMiB: 4096 });
      return bed;
    },
  };
}

export type Stage = Awaited<ReturnType<typeof openStage>>;
