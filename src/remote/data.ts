// What would be lost with a machine: declared volumes, database files, and commands that still run.
import * as z from "zod";
import type { Remote } from "../contracts/remote.js";
import { plainPath } from "../system/plain-path.js";
import { pinned } from "./images.js";
import type { Runner } from "./runner.js";
import { script } from "./script.js";
import DESCRIBE_IMAGE from "./scripts/describe-image.sh" with { type: "text" };
import FIND_DATA from "./scripts/find-data.sh" with { type: "text" };

const volumes = z
  .record(z.string(), z.unknown())
  .nullable()
  .transform((declared) => [...new Set(Object.keys(declared ?? {}).map(plainPath))].sort());

const foundData = z.object({ volumes, databases: z.array(z.string()), commands: z.number() });

/** Newer versions of Docker leave the key out if there are no volumes. */
const image = z.object({ Config: z.object({ Volumes: volumes.prefault(null) }) });

export function dataCalls(runner: Runner): Pick<Remote, "holdings" | "volumesOf"> {
  return {
    async holdings(host, signal) {
      return foundData.parse(JSON.parse(await runner.output(host, "looking for data", script(FIND_DATA), { signal })));
    },

    async volumesOf(host, { spec, images }, signal) {
      const text = script(DESCRIBE_IMAGE, { image: pinned(spec.image, images) });
      return image.parse(JSON.parse(await runner.output(host, "reading the image", text, { signal }))).Config.Volumes;
    },
  };
}
