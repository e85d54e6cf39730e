// Visitors who cancel or wait, and releases that hang or lose their pages, through the CLI. A hang takes 35 s to tell.
import { get } from "../support/load.js";
import { createProject } from "../support/project.js";
import { describeWithHaproxy } from "../support/tools.js";

const timers: NodeJS.Timeout[] = [];
afterEach(() => timers.splice(0).forEach(clearInterval));

/** 40 visitors a second, who do not wait for each other. One in twenty cancels, and one in twenty makes a long poll. */
function visit(url: string): void {
  let count = 0;
  const next = () => {
    const kind = count++ % 20;
    if (kind === 0) return get(`${url}/?ms=500`, { signal: AbortSignal.timeout(100) });
    return get(kind === 1 ? `${url}/?ms=3000` : url);
  };
  timers.push(setInterval(() => next().catch(() => null), 25));
}

describeWithHaproxy("with no key set", () => {
  test.each([
    ["a step", { balancer: true }, { steps: [{ weight: 50, for: "5s" }], minRequests: 50 }],
    ["the watch", {}, { watch: "5s" }],
  ])(
    "%s passes the same code, and takes back a release that hangs or answers 404",
    async (_, local, environment) => {
      const project = await createProject({ local, environment: { ...environment, interval: "250ms" } });
      await project.expectOutcome("deployed", ["deploy", "v1"]);
      visit(project.url);

      const same = await project.expectOutcome("deployed", ["deploy", "v2"]);
      const lost = await project.expectOutcome("rolled-back", ["deploy", "v3-lost"]);
      const hung = await project.expectOutcome("rolled-back", ["deploy", "v4-sticking"]);

      expect(same.analysis[0].green.errors).toBe(0);
      expect([lost.error.message, hung.error.message]).toEqual([
        expect.stringContaining("answered 4xx"),
        expect.stringContaining("had no answer for too long"),
      ]);
    },
    200_000,
  );
});
