// Turns the holder's keep-alive off in the background while green is made ready, so that its clients have closed their
// connections by the switch. If a call fails, that only costs time: the wind-down does the same, and waits.
import { BRIEFLY, overSsh } from "../../machines/ssh.js";
import { hasTraffic } from "../../model/queries.js";
import type { Release } from "../../model/state.js";
import { aside, type Reader } from "../../world.js";

/** Keep-alive comes back by itself after this long, so a slow pull or migration does not keep it off. */
const LASTS_MS = 20_000;
/** A notice that is younger than this is not given again. */
const FRESH_MS = 5000;

export interface NoticePlan {
  /** The release that has the address. */
  release: Release;
  afterMs: number;
}

export class Notice {
  private given: { release: Release; at: number; withdrawn: AbortController } | undefined;
  /** The calls go one after another, so that a withdrawal does not overtake its notice. */
  private calls = Promise.resolve();

  /** The reader's signal is aborted when the command ends. */
  constructor(private readonly reader: Reader) {}

  /** Is called before each action. Gives the notice that is planned, and withdraws one whose switch is not coming. */
  follow(plan: NoticePlan | undefined): void {
    const { state } = this.reader;
    const { given } = this;
    if (plan) this.give(plan);
    if (!given || state.run?.phase === "forward") return;
    given.withdrawn.abort("the notice was withdrawn");
    this.given = undefined;
    if (hasTraffic(state, given.release.id)) this.suspendKeepAlive(given.release, 0);
  }

  private give({ release, afterMs }: NoticePlan): void {
    const { clock } = this.reader.world;
    const at = clock.now() + afterMs;
    if (this.given && at < this.given.at + FRESH_MS) return;
    const withdrawn = this.given?.withdrawn ?? new AbortController();
    this.given = { release, at, withdrawn };
    clock.sleep(afterMs, AbortSignal.any([this.reader.signal, withdrawn.signal])).then(
      () => this.suspendKeepAlive(release, LASTS_MS),
      () => undefined,
    );
  }

  private suspendKeepAlive(release: Release, ms: number): void {
    const { reader } = this;
    const [machine] = release.machines;
    if (!machine) return;
    const call = (): Promise<void> =>
      overSsh(aside(reader), release, machine, BRIEFLY, (host, signal) =>
        reader.world.remote.suspendKeepAlive(host, ms, signal),
      );
    this.calls = this.calls.then(call).catch(() => undefined);
  }
}
