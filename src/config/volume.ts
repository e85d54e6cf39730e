// The `service.volume` key. docs/keep-data-on-a-volume.md describes it.
import { posix } from "node:path";
import * as z from "zod";
import { isUnder, plainPath } from "../system/plain-path.js";
import { either, isFields, keys, refuse } from "./fields.js";
import { volumeSize } from "./sizes.js";

export interface VolumeOptions {
  /** Whole gigabytes, such as "10GB". It can be raised later, but never lowered. */
  size: string;
  /** The folders in the containers that the volume keeps, such as ["/app/storage"]. */
  paths: string[];
  /** How many snapshots are kept, from 1 to 20. Default: 10. */
  keepSnapshots?: number | undefined;
  /** A new release must first pass its checks on empty data, while the old one still serves. Default: true. */
  rehearse?: boolean | undefined;
}

/** The kernel provides these, and all that is in them. */
const KERNEL_FOLDERS = ["/proc", "/sys", "/dev"];

/** A volume at one of these would keep the first image's programs and settings, and hide those of every later one. */
const SYSTEM_FOLDER =
  /^\/(boot|etc|run|tmp|(usr\/(local\/)?)?(s?bin|lib(32|64)?)|usr(\/(local|share))?|var(\/(lib|run|tmp))?)?$/;

/** Only these are offered as a place for data. A database's folder may also hold code or migrations, as /rails/db does. */
const DATA_FOLDER = /\/(data|storage)$/;

const DATABASE_FILE = /\.(db|sqlite3?)$/i;

/** What is wrong with a normalised path, as the rest of a sentence that starts with its key. */
function faultOf(path: string): string | null {
  if (KERNEL_FOLDERS.some((folder) => isUnder(path, folder))) return "is provided by the kernel, and cannot keep data";
  if (SYSTEM_FOLDER.test(path))
    return `cannot be ${path}, which belongs to the image's system. Name the app's own folder, such as "/app/storage"`;
  if (!DATABASE_FILE.test(path)) return null;
  const parent = posix.dirname(path);
  const advice = DATA_FOLDER.test(parent)
    ? `Name its folder, "${parent}"`
    : 'Move it to a folder of its own, with no code or migrations, such as "/app/storage". Name that folder';
  return `looks like a database file. ${advice}, so that the journal files beside it are kept too`;
}

/** Docker's "source:/target:mode" and "/target:mode". As a folder's name either would be valid, and the app's data would not be in it. */
const DOCKER_MOUNT = /^(?:[^:]*:(?=\/))?(\/[^:]*)/;

function colonFault(given: string): string {
  const [, target] = DOCKER_MOUNT.exec(given) ?? [];
  const guess = target ? ` Did you mean ${JSON.stringify(target)}?` : "";
  return `must be only the folder in the container.${guess} With a colon, Docker's source or mode would become part of the folder's name, and the app's data would not be in it`;
}

function spellingFault(given: string): string | null {
  if (given.includes(":")) return colonFault(given);
  if (!given.startsWith("/")) return 'must be an absolute path in the container, such as "/app/storage"';
  if (/[*?]/.test(given)) return "must be a folder, not a pattern. A folder covers all that is in it";
  if (/\p{Cc}/u.test(given)) return "must have no line break or other control character";
  return /[ ,;]\//.test(given) ? "must be one folder. Give each its own entry in the list" : null;
}

const folder = z
  .string()
  .trim()
  .transform((given, context) => {
    const path = plainPath(given);
    const message = spellingFault(given) ?? faultOf(path);
    if (message) context.addIssue({ code: "custom", message, input: given });
    return path;
  });

function outermost(paths: string[]): string[] {
  const distinct = [...new Set(paths)].sort();
  return distinct.filter((path) => !distinct.some((other) => other !== path && isUnder(path, other)));
}

export const volumeKeys = keys({
  size: volumeSize,
  paths: z.array(folder).min(1, 'must name at least one folder, such as "/app/storage"').transform(outermost),
  keepSnapshots: z.int().min(1).max(20).default(10),
  rehearse: z.boolean().default(true),
});

export const volumeSchema = either<z.output<typeof volumeKeys>>((value) =>
  isFields(value) ? volumeKeys : refuse('must be an object, such as { size: "10GB", paths: ["/app/storage"] }'),
);
