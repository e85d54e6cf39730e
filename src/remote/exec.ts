// `cutover exec` and `cutover ssh`: commands that a person runs on a machine.
import type { Remote } from "../contracts/remote.js";
import { systemClock } from "../system/clock.js";
import { execContainer } from "./containers.js";
import type { Runner } from "./runner.js";
import { command, script } from "./script.js";
import CREATE_CONTAINERS from "./scripts/create-containers.sh" with { type: "text" };
import { hasTerminal, type Ssh } from "./ssh.js";

const CLEAN_UP_MS = 4000;

export function execCalls(runner: Runner, ssh: Pick<Ssh, "attach">): Pick<Remote, "exec" | "shell"> {
  return {
    async exec(host, words, terminal) {
      const { signal } = terminal;
      const name = `cutover-exec-${systemClock.randomId(8)}`;
      const containers = JSON.stringify([execContainer(name, words, hasTerminal(terminal))]);
      await runner.output(host, "making the container", script(CREATE_CONTAINERS, {}, containers), { signal });
      try {
        return await ssh.attach(host, command("docker", "start", "--attach", "--interactive", name), terminal, {
          lostHint: `The command may still be running. In \`cutover ssh\`, \`docker logs ${name}\` shows it, and \`docker rm -f ${name}\` ends it.`,
        });
      } finally {
        // Docker leaves a container running when its client goes.
        if (signal.aborted)
          await runner
            .attempt(host, command("docker", "rm", "-f", name), { signal: AbortSignal.timeout(CLEAN_UP_MS) })
            .catch(() => undefined);
      }
    },

    shell: (host, terminal) => ssh.attach(host, command("bash", "--login"), terminal),
  };
}
