// What follows when a step fails: going forward, the run unwinds; going back, it is stranded; cleaning up, a leftover stays.
import type { CutoverError } from "../../contracts/errors.js";
import { failureFrom, journalText, strand } from "../decision/failure.js";
import type { Step } from "../decision/step.js";
import { releaseOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import type { Session } from "../session.js";
import { noteStrays, stray } from "./sweep.js";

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

async function leaveBehind(session: Session, step: Step, { message }: CutoverError): Promise<void> {
  if ("release" in step && step.release) return postpone(session, step.release, message);
  if (step.kind === "destroy") return leaveStack(session, step.stack.name, [step.stack.stack], message);
  if (step.kind === "destroy-address") return leaveStack(session, "address", [], message);
  session.world.emit({ type: "warning", message: `Could not look for strays: ${message}` });
}

export async function handleFailure(session: Session, step: Step, error: CutoverError): Promise<void> {
  const { state, world } = session;
  switch (step.phase) {
    case "forward":
      return session.record({ type: "failed", failure: failureFrom(error) });
    case "back":
      return session.record(strand({ state, config: world.config }, `Going back failed too. ${error.message}`));
    case "repair":
      session.facts.add(`repair failed ${state.moves}`);
      world.emit({ type: "warning", message: `A late move could not be undone. ${error.message}` });
      return;
    case "clean-up":
      return leaveBehind(session, step, error);
  }
}
