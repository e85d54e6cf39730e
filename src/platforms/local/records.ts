// The local platform's "cloud": small files that say what runs on this host. They depend on neither the store, the
// checkout nor the home folder, so that another runner, or one that lost its store, finds the same machines.
import * as fs from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { codeOf, CutoverError, invalid, messageOf } from "../../contracts/errors.js";
import { ifPossible } from "../../system/attempts.js";
import type { ProcessIdentity } from "../../system/processes.js";
import { sha256 } from "../../system/sha256.js";

export const MACHINE_PREFIX = "local-";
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
  const found = fs.lstatSync(root, { throwIfNoEntry: false });
  if (found && (!found.isDirectory() || found.uid !== uid || (found.mode & 0o077) !== 0)) {
    throw new CutoverError("local-folder", `${root} is not a folder that only this user can open.`, {
      hint: `If it is yours, run \`chmod 700\` on it. ${OTHER_FOLDER}`,
    });
  }
  return root;
}

function siteFolder({ port, app, environment }: Site): string {
  return join(rootFolder(), [port, app, environment].join("+"));
}

export function siteHash(site: Site): string {
  return sha256(siteFolder(site)).slice(0, 16);
}

/** The path of HAProxy's socket. It is outside the site's folder, because a socket's path has room for only about 100 bytes. */
export function socketOf(site: Site): string {
  return join(rootFolder(), siteHash(site));
}

export function removeSocket(site: Site): void {
  fs.rmSync(socketOf(site), { force: true });
}

function listFolder(folder: string): string[] {
  try {
    return fs.readdirSync(folder);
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
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    const message = `The local platform cannot keep its records: ${messageOf(error)}`;
    throw new CutoverError("local-folder", message, { hint: OTHER_FOLDER });
  }
  // Another user may have made the root since it was last looked at.
  rootFolder();
}

/** Removes a folder of a site, and the site's own with the last of them. */
export function removeFolder(folder: string): void {
  fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  ifPossible(() => fs.rmdirSync(dirname(folder)));
}

/** The files of one folder, by name. `Files` says what each holds. */
class Records<Files> {
  constructor(readonly folder: string) {}

  /** Null if the file is missing or empty. A power cut can leave it empty, and has then ended its processes too. */
  read<Name extends keyof Files & string>(name: Name): Files[Name] | null {
    try {
      return JSON.parse(fs.readFileSync(this.path(name), "utf8")) as Files[Name];
    } catch (error) {
      if (codeOf(error) === "ENOENT" || error instanceof SyntaxError) return null;
      throw error;
    }
  }

  write<Name extends keyof Files & string>(name: Name, value: Files[Name]): void {
    const draft = `${this.path(name)}.${process.pid}`;
    fs.writeFileSync(draft, JSON.stringify(value), { mode: 0o600 });
    fs.renameSync(draft, this.path(name));
  }

  remove(name: keyof Files & string): void {
    fs.rmSync(this.path(name), { force: true });
  }

  /** Keeps this process running, and touches the files now and then, because many systems delete old ones from /var/tmp. */
  keepFresh(): void {
    const touch = (name: string): void => fs.utimesSync(join(this.folder, name), new Date(), new Date());
    setInterval(() => ifPossible(() => listFolder(this.folder).forEach(touch)), TOUCH_INTERVAL_MS);
  }

  get name(): string {
    return basename(this.folder);
  }

  private path(name: string): string {
    return join(this.folder, `${name}.json`);
  }
}

/** How a machine is asked to end, and how long it gets. */
export type Stop = { signal?: NodeJS.Signals; timeoutMs?: number };

interface MachineFiles {
  /** Written before any process starts, and removed after the last has ended. */
  machine: { environmentId: string; release: string; port: number; stop?: Stop | undefined };
  /** `app` is null if the command ended, or failed to start, before it could be identified. */
  processes: { supervisor: ProcessIdentity | null; app: ProcessIdentity | null };
  stopped: { reason: string };
  /** Its removal has begun, so a supervisor that is late must not start the command. */
  condemned: true;
}

export type MachineRecords = Records<MachineFiles>;

export function machineRecords(site: Site, id: string): MachineRecords {
  return new Records(join(siteFolder(site), encodeURIComponent(id)));
}

/** Every machine's folder, also one that a kill left without a record. */
export function machineFolders(site: Site): MachineRecords[] {
  const ids = listFolder(siteFolder(site)).filter((name) => name.startsWith(MACHINE_PREFIX));
  return ids.map((id) => machineRecords(site, id));
}

/** A release in HAProxy. `backend` is one of those that its config declares. */
export interface PoolRecord {
  name: string;
  backend: string;
  healthPath: string;
  machines: string[];
  /** When it got the backend, in Unix milliseconds. */
  since?: number | undefined;
}

/** `percent` of the requests go to the first pool, by name, and the rest to the second. */
export interface SplitRecord {
  first: string;
  percent: number;
  second: string;
  /** Differs for each move, so that one which repeats an earlier one is carried out too. */
  move: string;
}

interface AddressFiles {
  /** Written before the listener starts. */
  address: { environmentId: string };
  /** Written by the forwarder once it listens. `countPort` answers with the open connections of each machine,
   * and `requestsPort` with one machine's requests. An earlier cutover's forwarder lacks that, and may lack `countsRequests`. */
  forwarder: { process: ProcessIdentity | null; countPort: number; requestsPort?: number; countsRequests?: true };
  target: { machine: string; isCounted?: true };
  /** HAProxy's keeper writes this record and `haproxy`. */
  balancer: { process: ProcessIdentity | null };
  haproxy: ProcessIdentity;
  pools: PoolRecord[];
  split: SplitRecord;
}

export function addressRecords(site: Site): Records<AddressFiles> {
  return new Records(join(siteFolder(site), "address"));
}
