// `plan` asks the decision, so what it tells is what a deploy then does.
import { BLIND, CUSTOM, hooks, Simulation, stack } from "../simulation/world/simulation.js";

const HOOKS = ["beforeCreate", "afterCreate", "migrate", "beforeSwitch", "afterSwitch", "beforeDestroy"];

/** A step's words as the simulation logs its side effect, for the steps that have one at a machine or a hook. */
function effectOf(words: string): string[] {
  const effect =
    /^(Create) a machine for (\S+)$/.exec(words) ??
    /^(Move) the address (?:back )?to (\S+)$/.exec(words) ??
    /^(Destroy) (v\d) /.exec(words);
  return effect ? [`${effect[1].toLowerCase()} ${effect[2]}`] : (/^Run the (\w+) hook$/.exec(words)?.slice(1) ?? []);
}

const killed = (at: RegExp) => ({ fault: { kind: "kill", at } });

test.each([
  ["a first deploy", {}, []],
  ["a replacement with every hook", { hooks: hooks(...HOOKS) }, [["v1"]]],
  ["a replacement that retires a standby", { keepBlueMs: 60_000 }, [["v1"], ["v2"]]],
  ["a deploy over another staged version", {}, [["v1"], ["v2", { promote: false }]]],
  ["a deploy of the staged version", { stacks: [stack("db", "shared")] }, [["v1"], ["v3", { promote: false }]]],
  ["a deploy that was killed after its move", {}, [["v1"], ["v3", killed(/^after record moved/)]]],
  ["a deploy over one that was killed while it built", {}, [["v1"], ["v2", killed(/^after record stack-ready/)]]],
  ["a deploy over one whose move has no record", {}, [["v1"], ["v2", killed(/^after move/)]]],
  ["a deploy over a killed first one", {}, [["v1", killed(/^after record moved/)]]],
  [
    "a deploy over a killed irreversible one",
    {},
    [["v1"], ["v2", { ...killed(/^after record moved/), irreversible: true }]],
  ],
])("the plan of %s names what the deploy then does, in order", async (_, config, earlier) => {
  const sim = new Simulation({ config });
  for (const [version, options] of earlier) await sim.run("deploy", version, options);
  sim.log.length = 0;

  const { plan } = await sim.run("plan", "v3");
  expect(sim.log).toEqual([]);
  expect((await sim.run("deploy", "v3")).outcome).toBe("deployed");

  const done = sim.log.flatMap((line) => {
    const [verb] = line.split(" ");
    return HOOKS.includes(verb) ? verb : /^(create|move|destroy) v\d$/.test(line) ? line : [];
  });
  expect([sim.cloud.serving(), done.length > 0]).toEqual(["v3", true]);
  expect(plan.steps.flatMap(effectOf)).toEqual(done);
});

test.each([
  ["a built-in platform", {}],
  ["a custom platform", CUSTOM],
  ["a custom platform that cannot tell who has the address", BLIND],
])(
  "on %s, the plan of going back over a killed deploy has a few steps, and leaves that version serving",
  async (_, platform) => {
    const start = await new Simulation().deployed("v1");

    for (let at = 0; ; at++) {
      const sim = new Simulation({ seed: at });
      sim.continueFrom(start);
      sim.platform = platform;
      if (await sim.run("deploy", "v2", { fault: { kind: "kill", at } })) break;

      const { steps } = (await sim.run("plan", "v1")).plan;

      const moves = steps.filter((words) => words.startsWith("Move"));
      expect({ at, isShort: steps.length < 20, last: moves.at(-1) ?? "to v1" }).toEqual({
        at,
        isShort: true,
        last: expect.stringMatching(/to v1$/),
      });
    }
  },
);
