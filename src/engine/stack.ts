// One stack, and the calls to the CLI that concern it.
import type { ProgramCall } from "../contracts/engine.js";
import { failureOf, succeeded } from "./failures.js";
import type { Reply } from "./protocol.js";
import { repairAfter } from "./repair.js";
import { createBackendFolder, type Workspace } from "./workspace.js";

/** A kill can leave a damaged file and a lock, and each shows only once the other is gone. */
const MOST_REPAIRS = 2;

export class Stack {
  readonly qualifiedName: string;

  constructor(
    readonly workspace: Workspace,
    readonly name: string,
  ) {
    this.qualifiedName = workspace.qualifier + name;
  }

  /** Runs the CLI once, as it is. */
  call(args: string[], { echo = false, input }: { echo?: boolean; input?: string } = {}): Promise<Reply> {
    const { session, launch } = this.workspace;
    const all = [...args, "--stack", this.qualifiedName, "--non-interactive", "--color", "never"];
    return session.ask({ kind: "cli", launch, args: all, echo, input });
  }

  /** Runs the CLI, and again if something that a kill left was in its way. */
  attempt(args: string[], options: { echo?: boolean } = {}): Promise<Reply> {
    return this.withRepairs(() => this.call(args, options));
  }

  /** Like `attempt`, but throws on failure. `action` completes "Pulumi could not … the stack". */
  async run(action: string, args: string[], options: { echo?: boolean } = {}): Promise<Reply> {
    return this.expect(action, await this.attempt(args, options));
  }

  expect(action: string, reply: Reply): Reply {
    if (succeeded(reply)) return reply;
    throw failureOf(`${action} the stack ${this.qualifiedName}`, reply);
  }

  /** False if it exists already. */
  async create(secretsProvider: string | undefined): Promise<boolean> {
    createBackendFolder(this.workspace);
    const provider = secretsProvider === undefined ? [] : ["--secrets-provider", secretsProvider];
    // Selecting it would leave a file in the user's Pulumi home for each of our temporary folders.
    const reply = await this.attempt(["stack", "init", "--no-select", ...provider]);
    if (!succeeded(reply) && /stack .* already exists/.test(reply.stderr)) return false;
    this.expect("create", reply);
    return true;
  }

  runProgram(call: ProgramCall, mode: { preview: boolean; refresh: boolean }): Promise<Reply> {
    const { session, launch } = this.workspace;
    const run = { launch, cliVersion: session.cli.version, stack: this.qualifiedName, call, ...mode };
    return this.withRepairs(() => session.ask({ kind: "program", ...run }));
  }

  private async withRepairs(attempt: () => Promise<Reply>): Promise<Reply> {
    for (let repairs = 0; ; repairs++) {
      const reply = await attempt();
      const mayRepair = !succeeded(reply) && this.workspace.mayRepair && repairs < MOST_REPAIRS;
      if (!mayRepair || !(await repairAfter(this, reply))) return reply;
    }
  }
}
