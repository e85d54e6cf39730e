// Guards on users' programs. Pulumi deletes whatever a program has not registered by its end, unless the program fails.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import * as pulumi from "@pulumi/pulumi";
import type { ProgramHost } from "../../../stacks/index.js";
import { CutoverError } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { executablePath } from "../../system/paths.js";
import type { WorkerSetup } from "../protocol.js";
import { currentOrigin, follow, pendingWork } from "./pending-work.js";

/** How long work that nobody awaits may go on. What an `apply` started has the operation's whole time limit. */
const LOOSE_WORK_MS = 10_000;
const AWAIT_IT = "Await every promise in the program before it returns, or make the resource inside an `apply`.";

/** Internal to the SDK: settles when the engine has answered every call so far. */
const { waitForRPCs } = pulumi.runtime as unknown as { waitForRPCs: () => Promise<void> };

export function startWatchdog(setup: WorkerSetup): void {
  new Worker(executablePath("engine-watchdog"), { workerData: setup, execArgv: [] }).unref();
}

/** Such a component makes its children after its constructor has returned, by design. */
function initializesLate(parent: pulumi.Resource | undefined): boolean {
  const initializerOf = (component: object): unknown => Reflect.get(component, "initialize");
  return (
    pulumi.ComponentResource.isInstance(parent) &&
    initializerOf(parent) !== initializerOf(pulumi.ComponentResource.prototype)
  );
}

/** Waits until the program can register nothing more. `progress` counts its registrations, and throws to give up. */
async function settle(progress: () => number): Promise<void> {
  let looseSince = performance.now();
  for (;;) {
    const before = progress();
    const wasIdle = pendingWork().length === 0;
    await waitForRPCs();
    await nextTurn();
    await waitForRPCs();
    const pending = pendingWork();
    const [loose] = pending;
    if (progress() === before && wasIdle && !loose) return;
    if (progress() !== before || !loose || pending.some(({ origin }) => origin === "apply"))
      looseSince = performance.now();
    else if (performance.now() - looseSince > LOOSE_WORK_MS) {
      const message = `its program returned, but left ${loose.name} running for over ${formatDuration(LOOSE_WORK_MS)}. Nothing was deleted.`;
      throw new CutoverError("program-unfinished", message, {
        hint: "Await every promise in the program, and close its timers and connections.",
      });
    }
    if (loose) await sleep(10);
  }
}

export const supervise: ProgramHost["supervise"] = async (program, { mayBeEmpty = false } = {}) => {
  const seen: { count: number; returned: boolean; late?: CutoverError } = { count: 0, returned: false };
  pulumi.runtime.registerStackTransformation(({ type, name, opts }) => {
    if (seen.returned && currentOrigin() !== "apply" && !initializesLate(opts.parent)) {
      const message = `its program registered ${name} (${type}) after it had returned, in a promise that nobody awaits. Nothing was deleted.`;
      throw (seen.late ??= new CutoverError("program-late", message, { hint: AWAIT_IT }));
    }
    seen.count++;
    return undefined;
  });

  const result = await follow(program);
  seen.returned = true;
  await settle(() => {
    // The program may have caught it.
    if (seen.late) throw seen.late;
    return seen.count;
  });
  if (pulumi.log.hasErrors()) throw new Error("The program logged an error.");
  if (seen.count === 0 && !mayBeEmpty) {
    const message =
      "its program registered no resource, which would delete all that the stack has. Nothing was deleted.";
    throw new CutoverError("program-empty", message, {
      hint: `${AWAIT_IT} To remove the stack, take it out of the config.`,
    });
  }
  return result;
};
