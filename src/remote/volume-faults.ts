// The faults of the volume that a machine's scripts report.
import * as z from "zod";
import { CutoverError, OutsideFault, type ErrorCode } from "../contracts/errors.js";
import { parseJson } from "../system/attempts.js";
import { excerpt } from "../system/printable.js";

export const LONGEST_MESSAGE = 400;

export const VOLUME_FULL = {
  code: "disk-full",
  message: "the volume is full",
  hint: "Raise service.volume.size, and deploy again.",
} as const;

/** `Fault` in volume_state.py prints this as its last line. */
const reported = z.object({
  kind: z.enum([
    "volume",
    "busy",
    "data",
    "tools",
    "full",
    "image",
    "program",
    "schema",
    "unlisted",
    "carry",
    "conflict",
    "other-data",
  ]),
  message: z.string(),
});

const KINDS: Record<z.output<typeof reported>["kind"], { code: ErrorCode; hint: string; blames?: "image" | "data" }> = {
  volume: { code: "volume-failed", hint: "Run the same command again." },
  busy: {
    code: "volume-failed",
    hint: "Run the same command again. If it stays in use, first shut that machine down in the cloud's console.",
  },
  data: {
    code: "volume-failed",
    hint: "`cutover snapshot list` shows what can be restored. Take a snapshot before you repair the volume by hand.",
  },
  tools: { code: "volume-failed", hint: "Install e2fsprogs, util-linux and tar in the machine's boot script." },
  full: VOLUME_FULL,
  image: { code: "volume-refused", hint: "Mend the image or service.volume.paths, and deploy again.", blames: "image" },
  program: {
    code: "volume-refused",
    hint: "Keep the data in a folder of its own, and list that in service.volume.paths. If the image has only data there, declare it a VOLUME.",
    blames: "image",
  },
  schema: {
    code: "volume-refused",
    hint: "Keep the database in a folder of its own, apart from its migrations and its schema, and list that in service.volume.paths.",
    blames: "image",
  },
  unlisted: {
    code: "volume-refused",
    hint: "List that path in service.volume.paths, beside those that are there now, and deploy again.",
    blames: "image",
  },
  carry: {
    code: "volume-refused",
    hint: "Look at the live machine with `cutover ssh`, and check service.volume.paths.",
    blames: "data",
  },
  conflict: {
    code: "volume-refused",
    hint: "Its last lines name them. In `cutover ssh`, remove the copies that you do not want with `docker exec`, and deploy again.",
    blames: "data",
  },
  "other-data": {
    code: "volume-refused",
    hint: "cutover replaces neither. Take the path out of service.volume.paths, or move the live release's files away to keep the volume's.",
    blames: "data",
  },
};

/** The error for a fault that a script has reported, if it has. `quote` gives the last lines of the rest of its output. */
export function reportedFault(stderr: string, quote: (rest: string) => string): CutoverError | null {
  const [, rest = "", json = ""] = /^(.*)\nfault (\{[^\n]*)\n$/s.exec(stderr) ?? [];
  const fault = reported.safeParse(parseJson(json)).data;
  if (!fault) return null;
  const { code, hint, blames } = KINDS[fault.kind];
  const [message, options] = [excerpt(fault.message, LONGEST_MESSAGE), { hint, diagnostics: quote(rest) || undefined }];
  if (!blames) return new OutsideFault(code, message, options);
  return new CutoverError(code, message, { ...options, outcome: blames === "image" ? "rejected" : "error" });
}
