// A user's project in a temporary folder, driven through the built CLI.
//
//   const project = await createProject({ environment: { keepBlue: "1h" } });
//   const { code, result } = await project.run(["deploy", "v1"]);
//
// One made in a test is cleaned up after that test, and one made in `beforeAll` after the file's last.
import { randomUUID } from "node:crypto";
import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { freePort } from "../../src/platforms/local/host.js";
import { executablePath, packageRoot } from "../../src/system/paths.js";
import { endMarkedProcesses, markedProcesses, processState } from "../../src/system/processes.js";
import { startCommand, type Finished, type Running } from "./cli-run.js";
import { configText, type ConfigParts } from "./config-text.js";
import { get, startLoad, type LoadOptions } from "./load.js";
import { QUICK_START } from "./quick-start.js";
import { until } from "./until.js";

export { CHECKS, code } from "./config-text.js";

type Variables = Record<string, string | undefined>;

export interface ProjectOptions extends ConfigParts {
  /** The whole config, instead of its parts. Null writes none. */
  config?: string | ((project: Project) => string) | null;
  /** More files, by their path in the project. */
  files?: Record<string, string>;
  /** Added to every command's environment. */
  env?: Variables;
  /** The project folder's name. */
  folder?: string;
  port?: number;
  /** Another runner on the same host: it shares that project's port and local machines, and nothing else. */
  sameHostAs?: Project;
}

export interface RunOptions {
  env?: Variables;
  /** Relative to the project. */
  cwd?: string;
  /** Default: true. */
  json?: boolean;
}

/** Every process that a project causes inherits this, so that clean-up finds them all. */
const MARKER = "TEST_PROJECT";
const STRAY_WAIT_MS = 15_000;

/** Also while a command is removing folders. */
export function filesUnder(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? filesUnder(join(folder, entry.name)) : [join(folder, entry.name)],
    );
  } catch {
    return [];
  }
}

function readJson(file: string) {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return null;
  }
}

export class Project {
  /** Holds the project, its HOME, its TMPDIR and its local machines' records. */
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "cutover-test-")));
  readonly directory: string;
  readonly localDirectory: string;
  readonly url: string;
  /** Every command's environment. A test may change it. */
  readonly env: Variables;
  private readonly id = randomUUID();
  private readonly commands: Running[] = [];
  private readonly loads: ReturnType<typeof startLoad>[] = [];

  constructor(
    readonly port: number,
    private parts: ProjectOptions,
  ) {
    this.directory = join(this.root, parts.folder ?? "project");
    this.localDirectory = parts.sameHostAs?.localDirectory ?? join(this.root, "local");
    this.url = `http://127.0.0.1:${port}`;
    const own = {
      HOME: join(this.root, "home"),
      TMPDIR: join(this.root, "tmp"),
      CUTOVER_LOCAL_DIR: this.localDirectory,
    };
    for (const folder of [this.directory, ...Object.values(own)]) mkdirSync(folder, { recursive: true });
    const unset = { CI: undefined, XDG_CACHE_HOME: undefined, FORCE_COLOR: undefined, NODE_OPTIONS: undefined };
    this.env = { ...process.env, ...unset, ...QUICK_START, ...own, [MARKER]: this.id, ...parts.env };

    // So that a config can import @pulumi/pulumi.
    symlinkSync(join(packageRoot(), "node_modules"), join(this.root, "node_modules"));
    copyFileSync(join(packageRoot(), "test/support/app.mjs"), this.path("app.mjs"));
    for (const [name, text] of Object.entries(parts.files ?? {})) this.write(name, text);
    this.configure({});
  }

  path(name: string): string {
    return join(this.directory, name);
  }

  write(name: string, content: string | Buffer): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content);
  }

  /** Empty if there is no such file. */
  read(name: string): string {
    return existsSync(this.path(name)) ? readFileSync(this.path(name), "utf8") : "";
  }

  /** Rewrites the config. The keys of `environment`, `local` and `top` are merged with the earlier ones. */
  configure(changes: ConfigParts & Pick<ProjectOptions, "config">): void {
    const merged = (key: "environment" | "local" | "top") => ({ [key]: { ...this.parts[key], ...changes[key] } });
    this.parts = { ...this.parts, ...changes, ...merged("environment"), ...merged("local"), ...merged("top") };
    const { config = configText(this.port, this.parts) } = this.parts;
    if (config !== null) this.write("orchestrator.config.ts", typeof config === "function" ? config(this) : config);
  }

  /** Switches on faults of the test app, which app.mjs lists, for one version. With none, it is well again. */
  setFault(version: string, ...faults: string[]): void {
    this.write(`faults/${encodeURIComponent(version)}`, faults.join(" "));
  }

  /** Starts any command in the project, with its environment. */
  spawn(command: string[], { env, cwd = "." }: RunOptions = {}): Running {
    const running = startCommand(command, { cwd: this.path(cwd), env: { ...this.env, ...env } });
    this.commands.push(running);
    return running;
  }

  /** Starts the CLI in the background, in a process group of its own. */
  start(args: string[], options: RunOptions = {}): Running {
    const endOfOptions = args.includes("--") ? args.indexOf("--") : args.length;
    const words = options.json === false ? args : args.toSpliced(endOfOptions, 0, "--json");
    return this.spawn([process.execPath, executablePath("cutover"), ...words], options);
  }

  run(args: string[], options: RunOptions = {}): Promise<Finished> {
    return this.start(args, options).finished;
  }

  /** Runs the CLI and returns its result. Any other outcome fails the test, with all that the command printed. */
  async expectOutcome(outcome: string, args: string[], options: RunOptions = {}) {
    const { code, result, stdout, stderr } = await this.run(args, options);
    if (result?.outcome === outcome) return result;
    throw new Error(
      `\`cutover ${args.join(" ")}\` should end as "${outcome}", but exited ${code}:\n${stderr}${stdout}`,
    );
  }

  /** The version that answers at the local address. */
  async serving(): Promise<string> {
    return (await get(`${this.url}/`)).version;
  }

  /** Load that is stopped at clean-up, if the test has not stopped it. */
  load(options: LoadOptions = {}, origin = this.url) {
    const load = startLoad(origin, options);
    this.loads.push(load);
    return load;
  }

  /** The local machines that exist. `pid` is the app's, and null if it is not running. */
  machines(): { id: string; release: string; port: number; pid: number | null }[] {
    const records = filesUnder(this.localDirectory).filter((file) => basename(file) === "machine.json");
    return records.map(dirname).map((folder) => {
      const { release, port } = readJson(join(folder, "machine.json")) ?? {};
      const app = readJson(join(folder, "processes.json"))?.app;
      return { id: basename(folder), release, port, pid: app && processState(app) === "alive" ? app.pid : null };
    });
  }

  /** The pid of the local forwarder, or of HAProxy's keeper. Null if none is running. */
  forwarder(): number | null {
    return this.pidIn("forwarder.json") ?? this.pidIn("balancer.json");
  }

  haproxy(): number | null {
    return this.pidIn("haproxy.json");
  }

  private pidIn(name: string): number | null {
    const record = readJson(filesUnder(this.localDirectory).find((file) => basename(file) === name) ?? "");
    const identity = record?.process ?? record;
    return identity && processState(identity) === "alive" ? identity.pid : null;
  }

  /** The names of the Pulumi stacks in a directory store, sorted. */
  stacks(store = this.path(".cutover")): string[] {
    const checkpoints = filesUnder(store).filter((file) => /\/\.pulumi\/stacks\/.*\.json(\.gz)?$/.test(file));
    return checkpoints.map((file) => basename(file).replace(/\.json(\.gz)?$/, "")).sort();
  }

  /** Every living process that the project caused. */
  processes(): number[] {
    return markedProcesses(MARKER, (id) => id === this.id);
  }

  /** Processes that belong to neither a recorded local machine nor the local address. */
  strays(): number[] {
    const machines = this.machines().map(({ id }) => id);
    const explained = [
      this.forwarder(),
      this.haproxy(),
      ...markedProcesses("CUTOVER_MACHINE", (id) => machines.includes(id)),
    ];
    return this.processes().filter((pid) => !explained.includes(pid));
  }

  /** Ends every process and removes the folder. Fails if there were strays, unless a command was still running. */
  async cleanUp(): Promise<void> {
    await Promise.all(this.loads.map((load) => load.stop()));
    const wasBusy = this.commands.some((command) => command.isRunning());
    let strays = "";
    if (!wasBusy) {
      await until("strays end", () => this.strays().length === 0, STRAY_WAIT_MS).catch(() => {
        strays = spawnSync("ps", ["-o", "pid=,command=", "-p", this.strays().join(",")], { encoding: "utf8" }).stdout;
      });
    }
    await endMarkedProcesses(MARKER, (id) => id === this.id);
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
    if (strays) throw new Error(`Processes were left behind:\n${strays}`);
  }
}

const projects = { ofTest: [] as Project[], ofFile: [] as Project[] };
let isInTest = false;

async function cleanUpAll(list: Project[]): Promise<void> {
  const failures = [];
  for (const project of list.splice(0).reverse()) await project.cleanUp().catch((error) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}

// Outside Jest, as in the benchmark, the caller cleans up.
if (typeof afterEach === "function") {
  beforeEach(() => void (isInTest = true));
  afterEach(() => {
    isInTest = false;
    return cleanUpAll(projects.ofTest);
  });
  afterAll(() => cleanUpAll(projects.ofFile));
}

/** A port for an address. It is below the system's own range, so nothing else takes it before the forwarder does. */
export function addressPort(): Promise<number> {
  return freePort(10_000, 20_000);
}

export async function createProject(options: ProjectOptions = {}): Promise<Project> {
  const project = new Project(options.port ?? options.sameHostAs?.port ?? (await addressPort()), options);
  (isInTest ? projects.ofTest : projects.ofFile).push(project);
  return project;
}
