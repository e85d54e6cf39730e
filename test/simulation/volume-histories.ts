// Gives a share of the random histories a volume. The rest of each history is as it would be without one.
import fc from "fast-check";
import { VOLUME_MISHAPS } from "./mishaps.js";
import { VOLUME_NOISES } from "./world/volumes.js";

const HANDOVER_POINTS = [
  /^(before|after) ssh let go/,
  /^after move/,
  ...[/^before send detach/, /^after send detach/, /^before send attach/, /^after send attach/],
  /^(before|after) send (shut-down|power)/,
  ...[/^after take snapshot/, /^after create volume/, /^before remove volume/, /^after grow/],
  ...[/^before ssh mount/, /^after ssh mount/, /^after ssh carry over/, /^after ssh migrate/],
  ...[/^after ssh start app/, /^before ssh admit/, /^after ssh admit/, /^after ssh (turn away|relay from)/],
];

const orNot = <T>(nulls: number, ...values: T[]) => fc.constantFrom(...Array(nulls).fill(null), ...values);

const twist = fc.record({
  command: orNot(
    22,
    ...[["restart"], ["restart"], ["rollback"], ["rollback"], ["snapshot", "create"]],
    ...["newest", "newest", "oldest"].map((which) => ["snapshot", `restore ${which}`]),
    ...[["destroy"], ["destroy", undefined, { deleteData: true }]],
  ),
  version: orNot(12, "v4", "v4", "v5", "picky", "picky", "picky-breaking"),
  at: orNot(8, ...HANDOVER_POINTS),
  outageAt: orNot(12, ...HANDOVER_POINTS),
  outageOf: orNot(3, "volumes", "volumes", "ssh"),
  mishap: orNot(VOLUME_MISHAPS.length, ...VOLUME_MISHAPS),
  /** The mishap, if it is a machine's, waits for this point of the command. */
  mishapAt: orNot(10, ...HANDOVER_POINTS),
});

const volumes = fc.record({
  isChosen: orNot(5, true),
  /** Otherwise the first turn adds it to an app that has run without. */
  isThereFirst: orNot(1, true, true, true),
  rehearse: fc.constantFrom(true, true, true, false),
  /** Where a machine loses its own IP with the address, this makes the volume move first. */
  sshFrom: fc.constantFrom([], [], [], ["198.51.100.0/24"]),
  keepSnapshots: fc.constantFrom(1, 10),
  snapshotGapMs: fc.constantFrom(0, 0, 0, 0, 0, 6000, 6000, 30_000),
  noises: fc.subarray(VOLUME_NOISES, { maxLength: 4 }),
  twists: fc.array(twist, { minLength: 4, maxLength: 4 }),
});

function twisted(turn, { command: other, version, at, outageAt, outageOf, mishap, mishapAt }) {
  const { command, fault, outage } = turn;
  if (command.name === "prepare") return turn;
  const [name, argument, options] = other ?? [];
  const own = command.name === "deploy" ? { ...command, argument: version ?? command.argument } : command;
  return {
    ...turn,
    command: name ? { name, argument, options: { ...options, yes: true } } : own,
    fault: fault && { ...fault, at: at ?? fault.at },
    outage: outage && { ...outage, at: outageAt ?? outage.at, services: outageOf ? [outageOf] : outage.services },
    mishap: mishap ?? turn.mishap,
    mishapAt,
  };
}

export function withVolumes(histories: fc.Arbitrary<object>, share: "none" | "some" | "all") {
  return fc.noBias(fc.tuple(histories, volumes)).map(([plan, { isChosen, twists, noises, ...volume }]) => {
    if (plan.balancer || share === "none" || (share === "some" && !isChosen)) return plan;
    return {
      ...{ ...plan, volume, platform: "built-in", count: 1, noises: [...plan.noises, ...noises] },
      onMachines: ["service", "https", "workerless"].includes(plan.onMachines) ? plan.onMachines : "service",
      turns: plan.turns.map((turn, index) => twisted(turn, twists[index % twists.length])),
    };
  });
}
