// What follows when a step fails: going forward, the run unwinds; going back, it stays open unless there is no way back;
// cleaning up, a leftover stays.
import { CutoverError } from "../../contracts/errors.js";
import { failureFrom, journalText, strand, withoutQuotes } from "../decision/failure.js";
import type { Step } from "../decision/step.js";
import { greenOf, releaseOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { deathsAmong } from "../probe.js";
import type { Session } from "../session.js";
import { noteStrays, stray } from "./sweep.js";

const RELEASE_FAULTS = ["checks-failed", "machine-died", "failed-under-traffic", "switch-not-seen"];

/** Ends the command with the run still open. */
export const WAY_BACK_BLOCKED = "way-back-blocked";

async function postpone(session: Session, { id }: Release, why: string): Promise<void> {
  const reason = journalText(why);
  session.facts.add(`postponed ${id}`);
  if (releaseOf(session.state, id).note !== reason) await session.record({ type: "postponed", release: id, reason });
}

async function leaveStack(session: Session, name: string, stacks: string[], reason: string): Promise<void> {
  session.facts.add(`postponed ${name}`);
  const others = session.state.strays.filter(({ kind, id }) => kind === "stack" && id !== name);
  await noteStrays(session, "stack", [...others, { ...stray("stack", name, reason), stacks }]);
}

async function leaveBehind(session: Session, step: Step, error: CutoverError): Promise<void> {
  const message = withoutQuotes(error);
  if ("release" in step && step.release) return postpone(session, step.release, message);
  if (step.kind === "destroy") return leaveStack(session, step.stack.name, [step.stack.stack], message);
  if (step.kind === "destroy-address") return leaveStack(session, "address", [], message);
  session.world.emit({ type: "warning", message: `Could not look for strays: ${message}` });
}

/** The run unwinds from here. Green's last output is fetched meanwhile. */
export function failRun(session: Session, error: CutoverError): Promise<void> {
  const { state, world, diagnostics } = session;
  const machines = RELEASE_FAULTS.includes(error.code) ? (greenOf(state)?.machines ?? []) : [];
  const logs = Promise.all(machines.map(async ({ id }) => world.compute.logs?.(id).catch(() => "")));
  diagnostics.noteQuotes(error);
  if (state.run)
    diagnostics.keep(
      state.run.id,
      logs.then((texts) => error.diagnostics ?? texts.join("\n").trim()),
    );
  return session.record({ type: "failed", failure: failureFrom(error) });
}

/** The way back had no time to wait for a lookup, so a move that fails may be the first sign that its target is dead. */
async function isTargetDead(session: Session, to: Release): Promise<boolean> {
  session.patience.endHurry();
  const [death] = await deathsAmong(session, to.machines.slice(0, 1));
  session.signal.throwIfAborted();
  return Boolean(death);
}

async function afterFailedMoveBack(
  session: Session,
  step: Step & { release: Release },
  error: CutoverError,
): Promise<void> {
  if (!(await isTargetDead(session, step.release))) {
    const { message, transient } = error;
    throw new CutoverError(WAY_BACK_BLOCKED, message.replace(/\.?$/, "."), {
      outcome: "attention",
      transient,
      cause: error,
    });
  }
  if (step.phase === "forward") return failRun(session, error);
  // Looking for the way back again finds another of its machines, or that there is none.
  session.facts.delete(`can return to ${step.release.id} ${session.state.moves}`);
  session.moments.delete(`switch ${session.state.switch?.id ?? 0}`);
  if (session.state.holder === step.release.id)
    await session.record(
      strand({ state: session.state, config: session.world.config }, `Going back failed too. ${error.message}`),
    );
}

/** False once every machine of blue has had the address, and failed. */
async function tryAnotherMachine(session: Session, { id, machines }: Release): Promise<boolean> {
  const { ruledOut, facts, moments, state } = session;
  ruledOut.add(machines[0]?.id ?? "");
  const next = machines.find((machine) => !ruledOut.has(machine.id));
  if (!next || state.switch?.to !== id) return false;
  facts.add(`another machine for switch ${state.switch.id}`);
  moments.delete(`switch ${state.switch.id}`);
  await session.record({ type: "machine-chosen", release: id, machine: next.id });
  return true;
}

export async function handleFailure(session: Session, step: Step, error: CutoverError): Promise<void> {
  const { state, world, diagnostics } = session;
  diagnostics.noteQuotes(error);
  const isWayBack = step.phase === "back" || (step.phase === "forward" && state.run?.command === "rollback");
  if (step.kind === "move" && isWayBack) return afterFailedMoveBack(session, step, error);
  if (step.kind === "await-holder") throw error;
  switch (step.phase) {
    case "forward":
      return failRun(session, error);
    case "back":
      if (
        step.kind === "confirm" &&
        error.code === "failed-under-traffic" &&
        (await tryAnotherMachine(session, step.release))
      )
        return;
      if (state.run) diagnostics.keep(state.run.id, Promise.resolve(undefined));
      return session.record(strand({ state, config: world.config }, `Going back failed too. ${withoutQuotes(error)}`));
    case "repair":
      session.facts.add(`repair failed ${state.moves}`);
      session.patience.endHurry();
      world.emit({ type: "warning", message: `A late move could not be undone. ${error.message}` });
      return;
    case "clean-up":
      return leaveBehind(session, step, error);
  }
}
