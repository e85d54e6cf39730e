// Works out what a command would do, for `plan` and dry runs. It runs the real decision on a state in memory, and takes
// each step's prediction in place of performing it.
import type { Stamp } from "../../contracts/journal.js";
import { formatDuration } from "../../system/durations.js";
import type { Entry } from "../model/entries.js";
import { ledger } from "../model/ledger.js";
import { findRelease, label, nameOf, runOf, withRole } from "../model/queries.js";
import { reportRun } from "../model/reports.js";
import type { Split } from "../model/split.js";
import type { State } from "../model/state.js";
import { addressCallHash } from "../traffic/address.js";
import type { Reader } from "../world.js";
import { decide } from "./decide/life-cycle.js";
import { STEP_LIMIT } from "./loop.js";
import { Seen } from "./seen.js";
import type { Action, Step } from "./step.js";
import type { Goal, View } from "./view.js";

export interface Foreseen {
  action: Action;
  /** The line to show for the action, or null if it is not worth one. */
  words: string | null;
}

export class Forecast {
  state: State;
  readonly actions: Foreseen[] = [];
  private readonly seen: Seen;
  private readonly stamp: Stamp;
  private now = 0;

  /** `split` is where the traffic is now, and `random` is for the id of a new release. */
  constructor(
    private readonly reader: Reader,
    private split: Split,
    private readonly random: string,
  ) {
    this.state = reader.state;
    this.seen = new Seen(reader.state, 0);
    this.stamp = { seq: 0, at: reader.world.clock.date().toISOString() };
  }

  record(entry: Entry): void {
    const before = this.state;
    this.state = ledger.fold(before, entry, { ...this.stamp, seq: ++this.stamp.seq });
    this.seen.follow(before, this.state, this.now);
    if (this.state.traffic.epoch !== before.traffic.epoch) this.split = this.state.traffic.seen;
  }

  /** Does in memory what the loop would. The run is still open afterwards if it has paused or given up. */
  async drive(goal: Goal): Promise<void> {
    this.seen.expire("new-run");
    while (this.actions.length < STEP_LIMIT) {
      const view = this.viewFor(goal);
      const action = decide(view);
      switch (action.kind) {
        case "pause":
        case "give-up":
          return;
        case "finish":
          this.record({ type: "finished", report: reportRun(view.state, runOf(view.state)), previous: null });
          return;
        case "record":
          this.record(action.entry);
          this.actions.push({ action, words: describeRecord(view, action.entry, this.state) });
          break;
        case "step":
          await this.predict(action, view);
          this.actions.push({ action, words: action.definition.describe(action.args, view) });
      }
    }
  }

  private async predict({ definition, args }: Step, view: View): Promise<void> {
    const { found, records = [], takesMs = 0 } = await definition.predict(args, view, this.reader);
    this.seen.expire("next-step");
    for (const entry of records) this.record(entry);
    for (const reaction of definition.respond(found, args, { ...view, state: this.state })) {
      if (reaction.kind === "note") this.seen.take(reaction);
      if (reaction.kind === "record") this.record(reaction.entry);
    }
    this.now += takesMs;
  }

  private viewFor(goal: Goal): View {
    const { state, seen, now, random, split, reader } = this;
    const { config, router, compute } = reader.world;
    return {
      ...{ goal, state, config, router, seen, now, random },
      machineCount: compute.count ?? 1,
      routing: { kind: "known", split, machines: [] },
      routingReadAt: now,
      sentAt: new Map(),
      leasedAt: 0,
      wallTime: Date.parse(this.stamp.at),
      addressCall: addressCallHash(reader),
    };
  }
}

function describeRecord({ state: before, config }: View, entry: Entry, after: View["state"]): string | null {
  const blue = findRelease(after, withRole(before, "live")?.id);
  if (entry.type === "staged") return "Leave it staged, for `cutover promote`";
  if (entry.type === "overtaken") return `Leave the traffic on ${nameOf(withRole(after, "live"))} meanwhile`;
  if (entry.type === "unchanged" && blue) return `Keep ${label(blue)}, which is live and unchanged`;
  if (entry.type !== "proven" || blue?.role !== "standby") return null;
  return blue.adopted
    ? `Leave ${label(blue)} running as the standby, since cutover did not build it`
    : `Keep ${label(blue)} on standby for ${formatDuration(config.keepBlueMs)}`;
}
