// Reading what format 1 stored. It had one holder where there is now a split, and its entries did not state a run's
// outcome, so that is worked out here.
import type { Entry } from "./entries.js";
import { greenOf, hasReached, runOf, wasAborted, withRole } from "./queries.js";
import { allOn } from "./split.js";
import type { Run, State, Switch } from "./state.js";

type Changed = "traffic" | "switch" | "run" | "lastRun" | "forgotten" | "adoptedMachines" | "leftAlone";

interface OldState extends Omit<State, Changed> {
  holder: string | null;
  isHolderInDoubt: boolean;
  moves: number;
  pins: { release: string; sends: number; sentAt: string }[];
  switch: (Switch & { to: string; sends: number }) | null;
  run: (Omit<Run, "reach" | "phase"> & Record<"handedOver" | "sent" | "moved", boolean>) | null;
  lastRun: { id: string; moved: boolean } | null;
}

function upgradeRun({ handedOver, sent, moved, ...run }: NonNullable<OldState["run"]>): Run {
  // The upgrade from format 2 follows, and corrects the phase.
  return { ...run, phase: "forward", reach: moved ? "seen" : sent ? "sent" : handedOver ? "prepared" : "none" };
}

/** `entry` is the one that the state was stored with. */
export function stateFromFormat1(stored: unknown, entry: Entry): State {
  const { holder, isHolderInDoubt, moves, pins, switch: open, run, lastRun, ...rest } = stored as OldState;
  const report = entry.type === "finished" ? entry.report : null;
  const isDeploy = report?.command === "deploy" || report?.command === "promote";
  const failedVersion = isDeploy && report.reason !== null && report.outcome !== "attention" ? report.version : null;
  return {
    ...rest,
    traffic: {
      wanted: allOn(open?.to ?? withRole(rest, "live")?.id),
      tries: open?.sends ?? 0,
      seen: allOn(holder),
      sends: pins.map(({ release, sends, sentAt }) => ({ split: allOn(release), count: sends, at: sentAt })),
      inDoubt: isHolderInDoubt,
      epoch: moves,
    },
    switch: open && {
      id: open.id,
      from: open.from,
      purpose: open.purpose,
      reason: open.reason,
      finishedHooks: open.finishedHooks,
    },
    run: run && upgradeRun(run),
    lastRun: lastRun && { id: lastRun.id, reach: lastRun.moved ? "sent" : "none", failedVersion },
    forgotten: rest.past.map(({ id }) => id),
    adoptedMachines: rest.releases.flatMap(({ adopted, machines }) => (adopted ? machines.map(({ id }) => id) : [])),
    leftAlone: [],
  };
}

/**
 * `state` is the state before the entry. Outcomes follow format 1's rules, even where today's decision would differ.
 */
export function entryFromFormat1(stored: unknown, state: State): Entry {
  const entry = stored as Entry | { type: "unpinned"; release: string };
  switch (entry.type) {
    case "switch-begun":
    case "move-sent":
    case "move-refused":
    case "moved":
      return { ...entry, split: allOn((stored as { to: string | null }).to) };
    case "unpinned":
      return { ...entry, type: "send-expired", split: allOn(entry.release) };
    case "proven":
      return runOf(state).command === "rollback"
        ? { ...entry, outcome: "restored", standbyUntil: null }
        : { ...entry, outcome: "deployed" };
    case "discarded": {
      const run = runOf(state);
      const isOnEarlier = withRole(state, "live") && (hasReached(run, "seen") || wasAborted(run));
      const keeps = run.options.keepFailed && !wasAborted(run) && Boolean(greenOf(state)?.stacks.length);
      return { ...entry, keeps, outcome: isOnEarlier ? "rolled-back" : (run.failure?.outcome ?? "error") };
    }
    case "torn-down":
      return { ...entry, outcome: entry.failure?.outcome ?? "destroyed" };
    default:
      return entry;
  }
}
