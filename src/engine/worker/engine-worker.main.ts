// The process in which Pulumi programs run. It keeps the SDK's slow imports and process-wide error handlers, and all that
// a user's program may do, away from the lease's heartbeat and the probes.
import { PROGRAMS } from "../../../stacks/index.js";
import { messageOf } from "../../contracts/errors.js";
import { registerSecret } from "../../system/secrets.js";
import { endOrphan, MARKER } from "../host.js";
import type { Envelope, Notice, Reply, Request, WorkerSetup } from "../protocol.js";
import { runCli, type RequestContext } from "./cli.js";
import { captureOutput, tellParent } from "./output.js";
import { runWithoutLanguageHost } from "./served-commands.js";

const setup = JSON.parse(process.argv[2] ?? "") as WorkerSetup;

/** Interrupts the request that is being served. */
let interruption = new AbortController();

async function trySdk(): Promise<Reply> {
  const { missingInternals } = await import("./sdk-internals.js");
  const missing = await missingInternals();
  if (missing.length > 0) throw new Error(`it has no working ${missing.join(" and no ")}.`);
  return { exitCode: 0, stdout: "", stderr: "" };
}

async function serve(request: Request): Promise<Reply> {
  interruption = new AbortController();
  const context: RequestContext = { scratch: setup.scratch, interrupt: interruption.signal };
  switch (request.kind) {
    case "cli":
      return runCli(request, context);
    case "cli-without-language-host":
      return runWithoutLanguageHost(request, context);
    case "program": {
      // The processes that the program starts inherit the marker, by which they are ended with the worker.
      process.env[MARKER] = request.launch.env[MARKER];
      const { runProgram } = await import("./run-program.js");
      return runProgram(request, setup, context);
    }
    case "try-sdk":
      return trySdk();
    case "install": {
      const { install } = await import("./install.js");
      return install(request.root, request.version);
    }
  }
}

function failed(error: unknown): Reply {
  const failure = { code: "engine-failed" as const, message: messageOf(error), hint: null };
  return { exitCode: 1, stdout: "", stderr: "", failure, replaceWorker: true };
}

async function load(program: string | null): Promise<void> {
  await import("./run-program.js");
  if (program !== null) await PROGRAMS[program]?.();
}

process.on("message", ({ message, secrets }: Envelope<Request | Notice>) => {
  secrets.forEach(registerSecret);
  if (message.kind === "interrupt") interruption.abort();
  // A fault in loading comes up again when the program is run.
  else if (message.kind === "load") load(message.program).catch(() => undefined);
  else
    void serve(message)
      .catch(failed)
      .then((reply) => tellParent({ kind: "reply", reply }));
});

// An uncaught error fails the program that is running. Between programs it comes from one that has ended, and is only shown.
for (const event of ["uncaughtException", "unhandledRejection"]) {
  process.on(event, (error: unknown) => process.stderr.write(`${messageOf(error)}\n`));
}

captureOutput();
process.on("disconnect", () => void endOrphan(setup));
if (!process.connected) await endOrphan(setup);
