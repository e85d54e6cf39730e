// Bringing up a release's stacks and the shared ones, and telling whether an existing release would come out the same.
import type { Check, CheckTarget, ReadyGate, StackContext } from "../../contracts/config.js";
import type { ProgramCall } from "../../contracts/engine.js";
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import type { Observation } from "../decision/view.js";
import { planLayer, stackContext } from "../inputs.js";
import { layersBefore, stackRecordFor, type Layer } from "../layout.js";
import { assertNoVariableLost } from "../lost-variables.js";
import { findDeath } from "../locate.js";
import { label, runOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { quotesOf, targetAt, verdictOf } from "../probe.js";
import { plainCheck } from "../proof.js";
import { isBalancer } from "../model/shares.js";
import { sealOrWarn } from "../sealed.js";
import { DONE, isFatal, type StepContext } from "../session.js";
import { ALL_AT_ONCE, upOperation, type Reader } from "../world.js";
import { journalledOutputs, machinesIn } from "./outputs.js";

function titleFor(release: Release, layer: Layer): string {
  if (layer.scope === "machine") return `Create ${label(release)}`;
  return layer.scope === "shared" ? `Bring up the shared stack ${layer.name}` : `Create the stack ${layer.name}`;
}

/** A shared stack cannot be thrown away and built anew, so its errors say how to mend it without a shell on a server. */
function withRepairHint(thrown: unknown, name: string): unknown {
  const error = toCutoverError(thrown);
  if (!(thrown instanceof CutoverError) || isFatal(error) || error.code === "would-delete") return thrown;
  const repairs = [
    `If a resource exists that the stack does not know, import it: \`cutover pulumi ${name} -- import --yes --protect=false <type> <name> <id>\`.`,
    `If the stack's state is out of date: \`cutover pulumi ${name} -- refresh --yes\`. Then run the same command again.`,
  ];
  const isProgramAtFault = error.code.startsWith("program-") || error.outcome === "invalid";
  const options = {
    hint: [error.hint, ...(isProgramAtFault ? [] : repairs)].filter(Boolean).join(" "),
    outcome: error.outcome,
    diagnostics: error.diagnostics,
    cause: error,
  };
  return new CutoverError(error.code, `The shared stack "${name}" failed: ${error.message}`, options);
}

/** Longer than a platform waits for its listing to catch up. */
const VERIFY_MS = 20_000;

/** A rollback goes ahead if the cloud is slow to say, or cannot. */
async function verify({ world, state, signal }: StepContext, call: ProgramCall, machines: Machine[]): Promise<void> {
  const verified = world.compute.verifyMachines?.(call, machines, signal);
  if (!verified || runOf(state).command !== "rollback") return verified;
  await isDoneWithin(world.clock, VERIFY_MS, verified, signal).catch((error: unknown) => {
    if (!toCutoverError(error).transient || signal.aborted) throw error;
  });
}

export function create(context: StepContext, release: Release, layer: Layer): Promise<Observation> {
  const { session, world, state } = context;
  const { config, engine } = world;
  const { name } = layer;
  const isShared = layer.scope === "shared";
  const owner = isShared ? null : release.id;
  const record = stackRecordFor(config, state, release.id, layer);
  return session.step(layer.scope === "machine" ? "create" : `stack ${name}`, titleFor(release, layer), async () => {
    const { target, options: flags } = runOf(state);
    const { call, builtFrom, sealed } = await planLayer(context, release, layer, flags.currentConfig ? null : target);
    if (target && builtFrom?.hasOwnInputs) {
      const message = `${label(target)} is rebuilt from the machine inputs that it ran on, which differ from today's config.`;
      world.emit({ type: "info", message });
    }
    if (layer.scope === "machine" && !target) await assertNoVariableLost(context, release);
    if (sealed) await sealOrWarn(context, release, "inputs", sealed);
    await session.record({ type: "stack-intended", release: owner, record, ...builtFrom });
    const options = {
      ...upOperation(context, record.timeoutMs),
      fresh: !isShared,
      parallel: layer.scope === "machine" && isBalancer(world.router) ? ALL_AT_ONCE : undefined,
      refuseDeletes: isShared && !runOf(state).options.allowDelete,
    };
    const outputs = await engine.up(record.stack, call, options).catch((error: unknown) => {
      throw isShared ? withRepairHint(error, name) : error;
    });
    session.outputs.set(record.stack, outputs);
    const machines = layer.scope === "machine" ? machinesIn(outputs) : undefined;
    if (outputs.exposing?.length) {
      const message = `Pulumi's state holds a secret unencrypted, in ${outputs.exposing.join(", ")}. Have the project read that config as a secret, as with \`requireSecret\`.`;
      world.emit({ type: "warning", message });
    }
    if (machines) await verify(context, call, machines);
    await session.record({
      type: "stack-created",
      release: owner,
      name,
      outputs: machines ? null : journalledOutputs(outputs),
      machines,
    });
    return [{ kind: "same", release: release.id, layer: name }, machines?.map(({ id }) => `machine ${id}`).join(", ")];
  });
}

async function isDifferent(context: Reader, release: Release, layer: Layer): Promise<boolean> {
  const { compute, engine } = context.world;
  const record = release.stacks.find(({ name }) => name === layer.name);
  const { call, builtFrom } = await planLayer(context, release, layer);
  if (layer.scope === "machine") {
    if (builtFrom?.fingerprint !== release.fingerprint || (await findDeath(context, release)) !== null) return true;
    if (compute.inputsAreComplete) return false;
  }
  // What a user's program reads cannot be hashed, so Pulumi is asked.
  return !record || (await engine.preview(record.stack, call, upOperation(context, record.timeoutMs))).length > 0;
}

export async function compare(reader: Reader, release: Release, layer: Layer): Promise<Observation> {
  const differs = await isDifferent(reader, release, layer).catch((error: unknown) => {
    // Inputs that cannot be worked out yet, such as an image that `beforeCreate` bakes, are not known to be the same.
    if (error instanceof CutoverError && error.outcome === "invalid") return true;
    throw error;
  });
  return differs ? { kind: "differs", release: release.id } : { kind: "same", release: release.id, layer: layer.name };
}

function checksOf(gate: ReadyGate, context: StackContext, leftMs: number): { target: CheckTarget; checks: Check[] } {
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
  return { target, checks: gate.checks.length > 0 ? gate.checks : [plainCheck("ready", url.pathname + url.search)] };
}

/** Pulumi waits until a stack is created, and the next stack needs it to be ready. */
export async function gate(context: StepContext, release: Release, layer: Layer): Promise<Observation> {
  const { session, world, signal } = context;
  const { clock, config, prober } = world;
  const ready = "ready" in layer ? layer.ready : undefined;
  if (ready) {
    await session.step(`ready ${layer.name}`, `Wait until ${layer.name} is ready`, async (progress) => {
      const known = await stackContext(context, release, [...layersBefore(config, layer.name), layer]);
      const deadline = clock.now() + ready.deadlineMs;
      for (;;) {
        const { target, checks } = checksOf(ready, known, deadline - clock.now());
        const verdict = verdictOf(await prober.round(target, checks, signal));
        const { kind, reason } = verdict;
        if (kind === "passed") return [DONE];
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
  return DONE;
}
