// One stack: the calls to the CLI that concern it, and the repair of what a killed Pulumi left in their way.
import { mkdirSync } from "node:fs";
import type { ProgramCall } from "../contracts/engine.js";
import { parseJson } from "../system/attempts.js";
import { expectSuccess, succeeded } from "./cli-output.js";
import { asksLanguageAlways, hintForUpload } from "./cli-versions.js";
import type { ProgramRun, Reply, Request, Stream } from "./protocol.js";
import type { Workspace } from "./workspace.js";

/** A kill can leave a damaged file and a lock, and each shows only once the other is gone. */
const MOST_REPAIRS = 2;
const RUNS_NO_PROGRAM = /^(destroy|down|dn|refresh)$/;

type Mode = Pick<ProgramRun, "preview" | "refresh" | "parallel">;

export class Stack {
  readonly qualifiedName: string;

  constructor(
    readonly workspace: Workspace,
    readonly name: string,
  ) {
    this.qualifiedName = workspace.qualifier + name;
  }

  /** Runs the CLI on this stack once, and repairs nothing. */
  call(args: string[], { echo = false, input }: { echo?: boolean; input?: string } = {}): Promise<Reply> {
    const all = [...args, "--stack", this.qualifiedName, "--non-interactive", "--color", "never"];
    return this.workspace.turn.ask(this.requestFor(args[0] ?? "", all, { echo, input }));
  }

  /** `args` is the whole command line, and `verb` the command in it. */
  requestFor(verb: string, args: string[], { echo, input }: { echo: boolean; input?: string | undefined }): Request {
    const { turn, launch } = this.workspace;
    const asksLanguage = verb === "import" || (RUNS_NO_PROGRAM.test(verb) && asksLanguageAlways(turn.cli));
    const streams: Stream[] = echo ? ["stdout", "stderr"] : [];
    return { kind: asksLanguage ? "cli-without-language-host" : "cli", launch, args, echo: streams, input };
  }

  /** Runs the CLI. If it fails on a lock or a damaged file that a kill left, repairs that and runs it again. */
  attempt(args: string[], options: { echo?: boolean } = {}): Promise<Reply> {
    return this.withRepairs(() => this.call(args, options));
  }

  /** Throws unless the CLI succeeded. `verb` completes "Pulumi could not … the stack". */
  expect(verb: string, reply: Reply): Reply {
    const { turn, backend } = this.workspace;
    const hint = reply.fault === "upload-refused" ? hintForUpload(turn.cli, backend?.url ?? "") : undefined;
    return expectSuccess(`${verb} the stack ${this.qualifiedName}`, reply, hint);
  }

  /** Creates the stack. False if it exists already. */
  async create(secretsProvider: string | undefined): Promise<boolean> {
    const folder = this.workspace.backend?.folder;
    // The CLI refuses a file:// backend whose folder is missing.
    if (folder) mkdirSync(folder, { recursive: true, mode: 0o700 });
    // Unless it is told to use the passphrase, Pulumi Cloud encrypts with a key of its own.
    const chosen = secretsProvider ?? (this.workspace.backend?.isService ? "passphrase" : undefined);
    const provider = chosen === undefined ? [] : ["--secrets-provider", chosen];
    // Selecting the stack would leave a file in the user's Pulumi home for each of our temporary folders.
    const reply = await this.attempt(["stack", "init", "--no-select", ...provider]);
    if (reply.fault === "stack-exists") return false;
    this.expect("create", reply);
    return true;
  }

  runProgram(call: ProgramCall, mode: Mode): Promise<Reply> {
    if (call.project) return this.runProject(mode);
    const { turn, launch } = this.workspace;
    const run = { launch, cliRoot: turn.cli.root, stack: this.qualifiedName, call, ...mode };
    return this.withRepairs(() => turn.ask({ kind: "program", ...run }));
  }

  /** The CLI starts the project's own language. */
  private runProject({ preview, refresh, parallel }: Mode): Promise<Reply> {
    const args = [
      ...(preview ? ["preview", "--json"] : ["up", "--yes", "--skip-preview"]),
      ...(refresh ? ["--refresh"] : []),
      ...(parallel ? ["--parallel", String(parallel)] : []),
    ];
    return this.attempt(args, { echo: !preview });
  }

  private async withRepairs(attempt: () => Promise<Reply>): Promise<Reply> {
    for (let repairs = 0; ; repairs++) {
      const reply = await attempt();
      const mayRepair = !succeeded(reply) && this.workspace.mayRepair && repairs < MOST_REPAIRS;
      if (!mayRepair || !(await repairAfter(this, reply))) return reply;
    }
  }
}

/** On file://, each file may have a sidecar with its attributes, and a broken one makes the file unreadable. */
async function removeBrokenSidecars({ workspace: { backend, files, project }, name }: Stack): Promise<boolean> {
  if (!files || !backend?.folder) return false;
  const state = `stacks/${project}/${name}.json`;
  let removed = false;
  for (const path of ["meta.yaml", state, `${state}.bak`].map((file) => `${file}.attrs`)) {
    const text = await files.read(path);
    if (text === null || parseJson(text) !== undefined) continue;
    await files.remove(path);
    removed = true;
  }
  return removed;
}

async function removeLocks(stack: Stack): Promise<boolean> {
  const { files, project } = stack.workspace;
  // `cancel` needs the stack to exist, which it does not after a kill during its creation.
  const folder = `locks/organization/${project}/${stack.name}`;
  if (files && (await files.list(folder)).length > 0) {
    await files.removeFolder(folder);
    return true;
  }
  const isOwnBackend = stack.workspace.turn.settings.backend.files !== null;
  return !isOwnBackend && succeeded(await stack.call(["cancel", "--yes"]));
}

/**
 * Removes the locks and damaged files that a killed Pulumi left, and says if it found any. Only the lease's owner may
 * call it.
 */
export async function repairStack(stack: Stack): Promise<boolean> {
  const sidecars = await removeBrokenSidecars(stack);
  return (await removeLocks(stack)) || sidecars;
}

/** True if the failure came from damage that is now repaired. Repairing only after a failure costs healthy runs nothing. */
async function repairAfter(stack: Stack, reply: Reply): Promise<boolean> {
  const repaired = (reply.fault === "locked" || reply.fault === "damaged-file") && (await repairStack(stack));
  if (repaired) stack.workspace.turn.settings.onOutput(`Cleared what an interrupted run left in ${stack.name}.`);
  return repaired;
}
