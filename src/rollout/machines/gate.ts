// Waits until a stack passes its `ready` gate. Pulumi only waits until it is created, but the next stack needs it to
// work.
import type { Check, CheckTarget, ReadyGate, StackContext } from "../../contracts/config.js";
import { CutoverError } from "../../contracts/errors.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { plainCheck } from "../health/proof.js";
import { quotesOf, targetAt, verdictOf } from "../health/round.js";
import { expectFaults, START } from "../loop/expected-faults.js";
import { defineStep } from "../loop/step.js";
import type { Entry } from "../model/entries.js";
import { layersBefore } from "../model/layout.js";
import type { Progress, Reader } from "../world.js";
import { ownerOf, type StackArgs } from "./create.js";
import { stackContext } from "./stack-context.js";

export const gateStep = defineStep<StackArgs, null>({
  name: "gate",
  async perform(context, args) {
    const { layer } = args;
    const ready = "ready" in layer ? layer.ready : undefined;
    if (ready) {
      await context.show(`ready ${layer.name}`, `Wait until ${layer.name} is ready`, async (progress) => {
        await untilReady(context, args, ready, progress);
        return [null];
      });
    }
    await context.record(readyEntry(args));
    return null;
  },
  respond: () => [],
  describe: () => null,
  predict: (args) => ({ found: null, records: [readyEntry(args)] }),
});

function readyEntry(args: StackArgs): Entry {
  return { type: "stack-ready", release: ownerOf(args), name: args.layer.name, onBehalfOf: args.release.id };
}

async function untilReady(
  reader: Reader,
  { release, layer }: StackArgs,
  ready: ReadyGate,
  progress: Progress,
): Promise<void> {
  const { world, signal } = reader;
  const { clock, config, prober } = world;
  const known = await stackContext(reader, release, [...layersBefore(config, layer.name), layer]);
  const wordsFor = expectFaults(clock, START, ready.deadlineMs);
  for (const leftMs = after(clock, ready.deadlineMs); ;) {
    const { target, checks } = checksOf(ready, known, leftMs());
    const verdict = verdictOf(await prober.round(target, checks, signal));
    const { kind, reason } = verdict;
    if (kind === "passed") return;
    progress(verdict.mayBeStarting ? wordsFor(reason) : reason);
    if (kind === "fatal" || leftMs() <= config.intervalMs) {
      const message = `The stack "${layer.name}" was not ready within ${formatDuration(ready.deadlineMs)}. Last failure: ${reason}.`;
      throw new CutoverError("not-ready", message, {
        outcome: "rejected",
        quotes: quotesOf(verdict),
        hint: "Mend the stack or its `ready` gate, and deploy again.",
      });
    }
    await clock.sleep(config.intervalMs, signal);
  }
}

function checksOf(gate: ReadyGate, context: StackContext, leftMs: number): { target: CheckTarget; checks: Check[] } {
  const expectation = { version: context.version, via: "stack" as const };
  if ("run" in gate) {
    // The gate's function is run as a check, because the prober already handles time limits and thrown errors.
    const run = ({ signal }: { signal: AbortSignal }): unknown => gate.run({ ...context, signal });
    const target = targetAt({ protocol: "http", port: 80 }, { host: "localhost" }, expectation);
    return { target, checks: [{ kind: "function", name: "ready", run, timeoutMs: Math.max(1, leftMs) }] };
  }
  const given = typeof gate.url === "string" ? gate.url : gate.url(context);
  const url = URL.canParse(given) ? new URL(given) : null;
  if (!url || !/^https?:$/.test(url.protocol))
    throw new CutoverError("bad-gate", `A \`ready\` gate needs an http or https URL, but got "${given}".`);
  const protocol = url.protocol === "https:" ? "https" : "http";
  const port = Number(url.port) || (protocol === "https" ? 443 : 80);
  const target = targetAt({ protocol, port }, { host: url.hostname.replace(/^\[|\]$/g, "") }, expectation);
  return { target, checks: gate.checks.length > 0 ? gate.checks : [plainCheck("ready", url.pathname + url.search)] };
}
