// A story's project: a folder with the config that `cutover init` writes, driven through the built CLI.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseJson } from "../../src/system/attempts.js";
import { waitAtMost } from "../../src/system/deadline.js";
import { execa } from "../../src/system/execa.js";
import { executablePath } from "../../src/system/paths.js";
import type { Account } from "./accounts/account.js";
import type { Options } from "./options.js";
import { say } from "./output.js";
import { folderOf } from "./runs.js";

/** Whatever allocates the floating IP writes it to this file in the project. */
export const ADDRESS_FILE = "address";
const WRITTEN_CONFIG = "written.config.ts";
const ALLOCATION_LIMIT_MS = 60_000;
const STOP_LIMIT_MS = 8000;

/** These would send a command to the user's own store, or into the outputs of the job that runs it. */
const UNSET = /^(DEPLOY_STATE|CUTOVER_ENV$|GITHUB_(ACTIONS|OUTPUT|STEP_SUMMARY)$)/;

/** Keys of the environment. Those of `platform`, `service` and `endpoint` are laid over the ones that are there. */
type Keys = Record<string, unknown> & Partial<Record<"platform" | "service" | "endpoint", object>>;

const configWith = (name: string, keys: Keys) => `import { existsSync, writeFileSync } from "node:fs";
import written from "./${WRITTEN_CONFIG}";

const { platform, service, ...keys } = ${JSON.stringify(keys, null, 2)};
const base = written.environments.${name};
const addressFile = ${JSON.stringify(ADDRESS_FILE)};
const environment = {
  ...base,
  ...keys,
  platform: { ...base.platform, options: { ...base.platform.options, ...platform } },
  service: base.service && { ...base.service, ...service },
  // Only until the address is known, because a config with this hook can have no spare.
  hooks: existsSync(addressFile) ? {} : { beforeCreate: ({ address }) => writeFileSync(addressFile, address + "\\n") },
};
export default { ...written, state: ".cutover", environments: { ${name}: environment } };
`;

interface RunOptions {
  input?: string;
  /** Shows no progress. */
  isQuiet?: boolean;
}

export class Site {
  readonly directory: string;
  /** While the floating IP may be being allocated, a program is not stopped, since nothing would know that IP. */
  private allocation: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly name: string,
    private readonly run: string,
    private readonly context: { options: Options; account: Account; signal: AbortSignal },
  ) {
    this.directory = join(folderOf(run), name);
  }

  read = (file: string) =>
    existsSync(join(this.directory, file)) ? readFileSync(join(this.directory, file), "utf8") : "";
  write = (file: string, text: string) => writeFileSync(join(this.directory, file), text);

  /** The app is named after the run, and the environment after the story. */
  async init(...flags: string[]): Promise<void> {
    mkdirSync(this.directory);
    this.write("package.json", JSON.stringify({ name: this.run, private: true }));
    const names = ["--platform", this.context.options.platform, "--env", this.name, "--config", WRITTEN_CONFIG];
    const { app } = await this.cutover("ok", ["init", ...names, ...flags], { isQuiet: true });
    if (app !== this.run) throw new Error(`init named the app ${app}, by which nothing would be found again.`);
  }

  /** `defaults` give way to LIVE_SETTINGS, and those to `keys`. */
  configure(defaults: Keys, keys: Keys = {}): void {
    const { settings, region } = this.context.options;
    const layers: Keys[] = [defaults, settings, keys, { platform: { region } }];
    const merged = (key: string) => ({ [key]: Object.assign({}, ...layers.map((layer) => layer[key])) });
    const all = Object.assign({}, ...layers, merged("platform"), merged("service"), merged("endpoint"));
    this.write("orchestrator.config.ts", configWith(this.name, all));
  }

  /** Runs a program in the project. It throws only if the run is stopped. */
  async spawn([program, ...args]: string[], { input = "", isQuiet }: RunOptions = {}) {
    const { signal } = this.context;
    signal.throwIfAborted();
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !UNSET.test(name)));
    const stop = new AbortController();
    const onAbort = () => void waitAtMost(ALLOCATION_LIMIT_MS, this.allocation).then(() => stop.abort());
    signal.addEventListener("abort", onAbort);
    const child = execa(program, args, {
      ...{ cwd: this.directory, env, extendEnv: false, input },
      ...{ cancelSignal: stop.signal, forceKillAfterDelay: STOP_LIMIT_MS },
    });
    for await (const line of child.iterable({ from: "stderr" })) if (!isQuiet) say(`    ${line}`);
    const finished = await child;
    signal.removeEventListener("abort", onAbort);
    signal.throwIfAborted();
    return finished;
  }

  /** Runs the CLI and returns its result. Any other outcome throws. */
  async cutover(outcome: string, args: string[], options?: RunOptions) {
    const command = [process.execPath, executablePath("cutover"), "--json", ...args];
    const { stdout, stderr, exitCode } = await this.spawn(command, options);
    const result: ReturnType<typeof JSON.parse> = parseJson(stdout);
    if (result?.outcome === outcome) return result;
    const { code, message, hint, diagnostics } = result?.error ?? { diagnostics: stderr };
    const ending = result ? `ended as ${result.outcome}${code ? ` (${code})` : ""}` : `exited with ${exitCode}`;
    const lines = [`\`cutover ${args.join(" ")}\` ${ending}.`, message, hint, ...lastLines(diagnostics)];
    throw new Error(lines.filter(Boolean).join("\n"));
  }

  /** Wraps whatever allocates the floating IP, so that the IP can be found again from the account alone. */
  async allocating<T>(body: () => Promise<T>): Promise<T> {
    const { untagged } = this.context.account;
    if (!untagged) return body();
    const never = new AbortController().signal;
    await untagged.expect(this.run, never);
    let isOver = false;
    const noteAddress = async () => {
      while (!isOver && !this.read(ADDRESS_FILE).endsWith("\n")) await sleep(50);
      const host = this.read(ADDRESS_FILE).trim();
      if (host) await untagged.note(this.run, host, never);
    };
    this.allocation = noteAddress().catch((error) => say(`Could not note the floating IP: ${error.message}`));
    try {
      return await body();
    } finally {
      isOver = true;
      await this.allocation;
    }
  }
}

export const lastLines = (text = "", count = 30) => text.trimEnd().split("\n").slice(-count);
