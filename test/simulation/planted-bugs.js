// Faults that the simulation must catch; `noises` only make it do so sooner.
// Each replaces a piece of the product's source, in the simulation's bundle alone.
export const PLANTED_BUGS = {
  "no fence": {
    breaks: /promise 7/,
    file: "src/state/journal.ts",
    from: "if (version === null) return null;",
    to: "if (version === null) return this.append(await this.read(), entry);",
  },
  "holder not checked before a destroy": {
    breaks: /promise 1|drifted/,
    file: "src/rollout/observe.ts",
    from: "if (!platform.holder)",
    to: "if (state.run?.outcome !== null || !platform.holder)",
  },
  "a move with an unknown outcome pins nothing": {
    breaks: /promise 1/,
    noises: ["moveIsLate", "hookFails", "probeFails"],
    file: "src/rollout/decision/clean-up.ts",
    from: "const pin = pinOn(view.state, release.id);",
    to: "const pin = undefined;",
  },
  "a resumed run skips the checks": {
    breaks: /promise 2/,
    file: "src/rollout/steps/check.ts",
    from: "const exam = examFor(config, state, green);",
    to: "const exam = examFor(config, state, green); if (!session.facts.has('preflight passed')) return notePass(context, green);",
  },
  "strays are never swept": {
    breaks: /leaked/,
    noises: ["createMakesTwo"],
    file: "src/rollout/steps/sweep.ts",
    from: "return environmentId === state.environmentId &&",
    to: "return false &&",
  },
  "success is reported unseen": {
    breaks: /promise 3/,
    file: "src/commands/runs.ts",
    from: "await assertServing(session);",
    to: ";",
  },
  "errors reach the journal unmasked": {
    breaks: /promise 10/,
    file: "src/rollout/decision/failure.ts",
    from: "const masked = mask(text);",
    to: "const masked = text;",
  },
};
