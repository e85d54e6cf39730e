// The local platform's "cloud": small files that say what runs on this host. They depend on neither the store, the
// checkout nor the home folder, so that another runner, or one that lost its store, finds the same machines.
import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { codeOf, CutoverError, invalid, messageOf } from "../../contracts/errors.js";

const OTHER_FOLDER = "Set CUTOVER_LOCAL_DIR to another folder, the same for every command.";
const TOUCH_INTERVAL_MS = 60 * 60_000;

/** One environment on one port. */
export type Site = { app: string; environment: string; port: number };

/** Whoever can write here decides where traffic goes and which processes are ended, so it must be ours alone. */
function rootFolder(): string {
  const parent = process.env.CUTOVER_LOCAL_DIR || "/var/tmp";
  if (!isAbsolute(parent)) throw invalid("local-folder", "CUTOVER_LOCAL_DIR must be an absolute path.", OTHER_FOLDER);
  const uid = process.geteuid?.() ?? 0;
  const root = join(parent, `cutover-${uid}`);
  const found = lstatSync(root, { throwIfNoEntry: false });
  if (found && (!found.isDirectory() || found.uid !== uid || (found.mode & 0o077) !== 0)) {
    throw new CutoverError("local-folder", `${root} is not a folder that only this user can open.`, {
      hint: `If it is yours, run \`chmod 700\` on it. ${OTHER_FOLDER}`,
    });
  }
  return root;
}

export function siteFolder({ port, app, environment }: Site): string {
  return join(rootFolder(), [port, app, environment].join("+"));
}

export function listFolder(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}

/** Every environment of this user's that has records for a port. */
export function sitesOn(port: number): Site[] {
  return listFolder(rootFolder())
    .map((name) => name.split("+"))
    .filter(([prefix]) => prefix === String(port))
    .map(([, app = "", environment = ""]) => ({ app, environment, port }));
}

/** Makes a folder of a site, for a machine or for the address. */
export function makeFolder(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    const message = `The local platform cannot keep its records: ${messageOf(error)}`;
    throw new CutoverError("local-folder", message, { hint: OTHER_FOLDER });
  }
  // Another user may have made the root since it was last looked at.
  rootFolder();
}

/** Removes a folder of a site, and the site's own with the last of them. */
export function removeFolder(folder: string): void {
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  try {
    rmdirSync(dirname(folder));
  } catch {
    // The site has more in it, or is gone already.
  }
}

/** The files of one folder, by name. `Files` says what each holds. */
export class Records<Files> {
  constructor(readonly folder: string) {}

  /** Null if there is none, or only the empty file that a power cut leaves, when its processes are gone too. */
  read<Name extends keyof Files & string>(name: Name): Files[Name] | null {
    try {
      return JSON.parse(readFileSync(this.path(name), "utf8")) as Files[Name];
    } catch (error) {
      if (codeOf(error) === "ENOENT" || error instanceof SyntaxError) return null;
      throw error;
    }
  }

  write<Name extends keyof Files & string>(name: Name, value: Files[Name]): void {
    const draft = `${this.path(name)}.${process.pid}`;
    writeFileSync(draft, JSON.stringify(value), { mode: 0o600 });
    renameSync(draft, this.path(name));
  }

  remove(name: keyof Files & string): void {
    rmSync(this.path(name), { force: true });
  }

  /** Keeps this process running, and the files young: many systems delete old ones from /var/tmp. */
  keepFresh(): void {
    setInterval(() => {
      try {
        for (const name of listFolder(this.folder)) utimesSync(join(this.folder, name), new Date(), new Date());
      } catch {
        // The next turn will do.
      }
    }, TOUCH_INTERVAL_MS);
  }

  get name(): string {
    return basename(this.folder);
  }

  private path(name: string): string {
    return join(this.folder, `${name}.json`);
  }
}
