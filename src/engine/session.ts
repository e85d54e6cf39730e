// One operation's use of the worker and the CLI.
import type { Cli } from "./find-cli.js";
import type { Reply, Request } from "./protocol.js";
import type { EngineSettings } from "./settings.js";
import type { OutputListener } from "./worker-process.js";
import type { Workers } from "./workers.js";

export interface Session {
  settings: EngineSettings;
  cli: Cli;
  scratch: string;
  /** Whether the lease is ours, which alone allows repairs. */
  claimed: boolean;
  ask: (request: Request, onOutput?: OutputListener) => Promise<Reply>;
  /** Has the worker import a program while it waits for the CLI. */
  preload: (program: string) => void;
}

/** Once `signal` is aborted nothing more is started, although the operation's code may run on for a moment. */
export function connect(workers: Workers, signal: AbortSignal): Pick<Session, "ask" | "preload"> {
  return {
    async ask(request, onOutput) {
      signal.throwIfAborted();
      const worker = workers.current();
      const marked =
        request.kind === "install"
          ? request
          : { ...request, launch: { ...request.launch, env: { ...request.launch.env, ...workers.marker(worker.id) } } };
      const reply = await worker.request(marked, onOutput);
      if (reply.spent) await worker.end();
      signal.throwIfAborted();
      return reply;
    },
    preload(program) {
      if (!signal.aborted) workers.current().send({ kind: "load", program });
    },
  };
}
