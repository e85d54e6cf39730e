// A stack's `ready` gate: Pulumi waits for "created", and the next stack needs "ready".
import type { Check, CheckTarget, ReadyGate, StackContext } from "../../contracts/config.js";
import { CutoverError } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { stackContext } from "../inputs.js";
import { layersBefore, type Layer } from "../layout.js";
import type { Release } from "../model/state.js";
import { quotesOf, targetAt, verdictOf } from "../probe.js";
import type { StepContext } from "./context.js";

const STANDARD_TIMEOUT_MS = 5000;

function examOf(gate: ReadyGate, context: StackContext, leftMs: number): { target: CheckTarget; checks: Check[] } {
  const expectation = { version: context.version, via: "stack" as const };
  if ("run" in gate) {
    // The prober already knows how to give a function a time limit, and what it means when one throws.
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
  const plain: Check = {
    kind: "http",
    name: "ready",
    method: "GET",
    path: url.pathname + url.search,
    timeoutMs: STANDARD_TIMEOUT_MS,
  };
  return { target, checks: gate.checks.length > 0 ? gate.checks : [plain] };
}

export async function gate(context: StepContext, release: Release, layer: Layer): Promise<void> {
  const { session, world, signal } = context;
  const { clock, config, prober } = world;
  const ready = "ready" in layer ? layer.ready : undefined;
  if (ready) {
    await session.step(`ready ${layer.name}`, `Wait until ${layer.name} is ready`, async (progress) => {
      const known = await stackContext(context, release, [...layersBefore(config, layer.name), layer]);
      const deadline = clock.now() + ready.deadlineMs;
      for (;;) {
        const { target, checks } = examOf(ready, known, deadline - clock.now());
        const verdict = verdictOf(await prober.round(target, checks, signal));
        const { kind, reason } = verdict;
        if (kind === "passed") return null;
        progress(reason);
        if (kind === "fatal" || clock.now() + config.intervalMs >= deadline) {
          const message = `The stack "${layer.name}" was not ready within ${formatDuration(ready.deadlineMs)}. Last failure: ${reason}.`;
          throw new CutoverError("not-ready", message, {
            outcome: "rejected",
            quotes: quotesOf(verdict),
            hint: "Mend the stack or its `ready` gate, and deploy again.",
          });
        }
        await clock.sleep(config.intervalMs, signal);
      }
    });
  }
  await session.record({
    type: "stack-ready",
    release: layer.scope === "shared" ? null : release.id,
    name: layer.name,
    onBehalfOf: release.id,
  });
}
