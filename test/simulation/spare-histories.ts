// Adds spares and restarts to a share of the random histories. The rest of each history is as it would be without them.
import fc from "fast-check";
import { SPARE_MISHAPS } from "./mishaps.js";

const SPARE_POINTS = [
  /^after record (spare-intended|spare-stocked)/,
  /^(before|after) record spare-taken/,
  /^after record spare-taken/,
  /^after create/,
  /^after checkpoint/,
  /^after ssh (make key|use key|stock)/,
  /^after record (condemned|green-dropped)/,
];

const mishap = fc.constantFrom(...Array(SPARE_MISHAPS.length).fill(null), ...SPARE_MISHAPS);

/** A `prepare` that comes before a turn, or runs beside it. */
const preparation = fc.record({
  fault: fc.option(
    fc.record({
      kind: fc.constantFrom("kill", "kill", "pause", "pause", "signal"),
      at: fc.oneof(fc.integer({ min: 0, max: 30 }), fc.constantFrom(...SPARE_POINTS)),
      pauseMs: fc.integer({ min: 1500, max: 6000 }),
    }),
    { nil: undefined, freq: 2 },
  ),
  host: fc.integer({ min: 0, max: 2 }),
  overlapMs: fc.option(fc.integer({ min: 0, max: 600 }), { freq: 2 }),
  queues: fc.boolean(),
  mishap,
});

const twist = fc.record({
  preparations: fc.array(preparation, { maxLength: 2 }),
  command: fc.constantFrom(...Array(8).fill(null), "restart", "restart", "restart", "rollback", "prune", "destroy"),
  at: fc.constantFrom(...Array(SPARE_POINTS.length).fill(null), ...SPARE_POINTS),
  mishap,
});

const spares = fc.record({
  mode: fc.constantFrom(null, null, null, null, "prepared", "kept"),
  twists: fc.array(twist, { minLength: 4, maxLength: 4 }),
});

function twisted(turn, { preparations, command: name, at, mishap: other }) {
  const options = { promote: turn.command.options.promote, yes: true };
  return [
    ...preparations.map((one) => ({ ...one, command: { name: "prepare", options: {} } })),
    {
      ...turn,
      command: name ? { name, options } : turn.command,
      fault: turn.fault && { ...turn.fault, at: at ?? turn.fault.at },
      mishap: other ?? turn.mishap,
    },
  ];
}

/** With `always`, every history has spares. */
export function withSpares(histories: fc.Arbitrary<object>, always = false) {
  return fc.noBias(fc.tuple(histories, spares)).map(([plan, { mode, twists }]) => {
    if (!mode && !always) return plan;
    const withService = ["service", "https", "workerless"].includes(plan.onMachines) ? plan.onMachines : "service";
    return {
      ...plan,
      spares: mode ?? (plan.seed % 2 === 0 ? "kept" : "prepared"),
      platform: "built-in",
      onMachines: plan.balancer ? "balanced" : withService,
      turns: plan.turns.flatMap((turn, index) => twisted(turn, twists[index])),
    };
  });
}
