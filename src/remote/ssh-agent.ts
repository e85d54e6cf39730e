// An ssh-agent of cutover's own. It holds the client's private key, so that the key is never in a file.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "../system/execa.js";
import { newScratch, removeScratch } from "../system/scratch.js";
import script from "./ssh-agent.sh" with { type: "text" };
import { sshMissing } from "./ssh-errors.js";
import type { Login } from "./ssh-process.js";

const ADD_KEY_LIMIT_MS = 30_000;

export interface Agent {
  /** OpenSSH's programs reach the agent with these. The folder is a temporary one, and has the public key as client.pub. */
  options: Login["options"];
  /** Resolves once the agent has the key. */
  ready: Promise<void>;
  /** Ends the agent, and removes its folder. */
  end(): Promise<void>;
}

export function startAgent({ privateKey, publicKey }: { privateKey: string; publicKey: string }): Agent {
  const folder = newScratch();
  writeFileSync(join(folder, "client.pub"), `${publicKey}\n`);
  const options = { cwd: folder, env: { SSH_AUTH_SOCK: "agent" } };
  // It is detached so that Ctrl-C does not reach it: going back after an interruption still needs SSH.
  const agent = execa("sh", ["-c", script, "cutover-ssh", folder], { ...options, detached: true, stderr: "ignore" });

  async function addKey(): Promise<void> {
    // The agent prints its address once it listens.
    await Promise.race([once(agent.stdout, "data"), once(agent.stdout, "end"), agent]);
    const added = await execa("ssh-add", ["-q", "-"], { ...options, input: privateKey, timeout: ADD_KEY_LIMIT_MS });
    if (added.exitCode !== 0) throw sshMissing(added.cause ?? added.stderr);
  }

  async function end(): Promise<void> {
    agent.stdin.end();
    // If the script was killed, the agent still holds this pipe, and execa would wait for it.
    agent.stdout.destroy();
    await agent;
    removeScratch(folder);
  }

  return { options, ready: addKey(), end };
}
