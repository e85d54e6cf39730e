// cutover beside Kamal, and beside its own last release: from launch until a visitor gets the version.
import { SECOND_RELEASE } from "../../test/compat/released.js";
import { readChoices, type RowName } from "../peer/choices.js";
import { buildCommit, openCutover } from "../peer/cutover.js";
import { openInPlace } from "../peer/in-place.js";
import { findKamal, openKamal } from "../peer/kamal.js";
import { openStage, type Stage } from "../peer/stage.js";
import { takeTurns, type Side } from "../peer/turns.js";
import { reportFromBed } from "../support/on-guests.js";
import { ratio, type Row } from "../support/report.js";

type Action = "deploy" | "rollBack" | "restart";
type Against = `peer's ${"deploy" | "rollback" | "restart"}` | "last release";

/** Kamal's gate. */
const ONE_CHECK = { passes: 1 };
/** From the first of five rounds to the last, 2 s apart. */
const DEFAULT_GATE_MS = 8000;

const ROWS: Record<RowName, { title: string; against: Against; target?: number; allowedMs?: number }> = {
  spare: { title: "Deploy with a spare, one check", against: "peer's deploy", target: 1 },
  "spare-defaults": {
    title: "Deploy with a spare, all defaults, less the gate's 8 s",
    ...{ against: "peer's deploy", target: 1, allowedMs: DEFAULT_GATE_MS },
  },
  standby: { title: "Rollback to a standby", against: "peer's rollback", target: 0.5 },
  "spare-rollback": { title: "Rollback through a spare, one check", against: "peer's rollback", target: 1 },
  "no-docker": { title: "Deploy without a spare or Docker, all defaults", against: "last release", target: 0.8 },
  "no-spare": { title: "Deploy without a spare, one check", against: "peer's deploy" },
  restart: { title: "Restart with a spare, one check", against: "peer's restart" },
};

/** The order of turns, in which a side can mostly get ready while another site's command ends. */
const ORDER: (RowName | Against)[] = [
  ...(["last release", "spare", "peer's deploy", "spare-rollback", "peer's rollback", "no-docker"] as const),
  ...(["spare-defaults", "standby", "no-spare", "peer's restart", "restart"] as const),
];

function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

/** Sites are opened only for the sides that are asked for. */
function sidesOn(stage: Stage, openPeer: () => ReturnType<typeof openInPlace>) {
  const peer = once(openPeer);
  const withSpare = once(() => openCutover(stage, stage.has("standing-spare") ? { spare: true } : {}));

  async function ofPeer(action: Action): Promise<Side> {
    const site = await peer();
    return { site, getReady: site[action] };
  }

  async function throughSpare(action: Action, keys: object): Promise<Side> {
    const site = await withSpare();
    async function getReady() {
      site.configure(keys);
      const change = await site[action]();
      await site.prepare();
      return change;
    }
    return { site, getReady };
  }

  async function plain(action: Action, keys: object): Promise<Side> {
    const site = await openCutover(stage, keys);
    return { site, getReady: site[action] };
  }

  async function withoutDocker(build?: string): Promise<Side> {
    const site = await openCutover(stage, {}, build);
    site.bed.nextDisk.root = "bare";
    return { site, getReady: site.deploy };
  }

  return {
    spare: () => throughSpare("deploy", ONE_CHECK),
    "spare-defaults": () => throughSpare("deploy", {}),
    "spare-rollback": () => throughSpare("rollBack", ONE_CHECK),
    restart: () => throughSpare("restart", ONE_CHECK),
    // A rollback to a standby runs one round of checks, whatever `passes` is. It only shortens the deploy before it.
    standby: () => plain("rollBack", { keepBlue: "1h", ...ONE_CHECK }),
    "no-spare": () => plain("deploy", ONE_CHECK),
    "no-docker": () => withoutDocker(),
    "last release": () => withoutDocker(buildCommit(SECOND_RELEASE)),
    "peer's deploy": () => ofPeer("deploy"),
    "peer's rollback": () => ofPeer("rollBack"),
    "peer's restart": () => ofPeer("restart"),
  } satisfies Record<RowName | Against, () => Promise<Side>>;
}

await reportFromBed(async (rounds, args) => {
  const choices = readChoices(args);
  const kamal = findKamal();
  const stage = await openStage(choices);
  const deploy = stage.has("redeploy") ? "redeploy" : "deploy";
  const peers = (command: string, action: string) =>
    kamal ? `Kamal ${kamal.version}'s \`${command}\`` : `a ${action} in place over SSH`;
  const baselines: Record<Against, string> = {
    "peer's deploy": peers(deploy, "replacement"),
    "peer's rollback": peers("rollback", "rollback"),
    "peer's restart": peers("app boot", "restart"),
    "last release": SECOND_RELEASE,
  };
  if (!kamal) console.error("There is no `kamal` on the PATH, so the peer is a replacement in place over SSH.");

  const sides = sidesOn(stage, () => (kamal ? openKamal(stage, kamal.proxyImage, deploy) : openInPlace(stage)));
  const names = ORDER.filter((name) => choices.rows.some((row) => name === row || name === ROWS[row].against));
  const opened = await Promise.all(names.map(async (name) => [name, await sides[name]()] as const));
  const times = await takeTurns(rounds, Object.fromEntries(opened), choices);

  const variants = [...choices.variants, ...(choices.machines > 1 ? [`${choices.machines} machines`] : [])];
  return choices.rows.map((name): Row => {
    const { title, against, target, allowedMs = 0 } = ROWS[name];
    return ratio(
      `${title} / ${baselines[against]}${variants.length > 0 ? ` (${variants.join(", ")})` : ""}`,
      times[name].map((ms) => ms - allowedMs),
      times[against],
      kamal || against === "last release" ? target : undefined,
    );
  });
});
