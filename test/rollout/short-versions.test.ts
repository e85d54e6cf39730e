import { withFullVersions } from "../../src/rollout/model/versions.js";
import { httpCheck, Simulation } from "../simulation/world/simulation.js";

const [A, B, C] = ["aaaaaaa1", "aaaaaaa2", "ccccccc3"].map((start) => start.padEnd(40, "0"));

test("a unique start of a version names it in rollback and promote", async () => {
  const sim = await new Simulation().deployed(A, B, C);
  // The promises take a command's argument for a whole version.
  const onExit = sim.promises.onExit.bind(sim.promises);
  sim.promises.onExit = (process, command, given) =>
    onExit(process, command, { aaaaaaa1: A, ccccccc: C }[given] ?? given);

  expect((await sim.run("rollback", "aaaaaaa")).error.message).toContain(B);
  expect((await sim.run("rollback", "aaaaaaa")).error.code).toBe("ambiguous-version");
  expect((await sim.run("rollback", "cccccc")).error.code).toBe("nothing-to-roll-back");
  expect(await sim.run("rollback", "aaaaaaa1", { from: "ccccccc" })).toMatchObject({
    outcome: "restored",
    live: { version: A },
  });
  expect((await sim.run("rollback", "aaaaaaa1")).outcome).toBe("unchanged");

  await sim.run("deploy", C, { promote: false });
  expect(await sim.run("promote", "ccccccc")).toMatchObject({ outcome: "deployed", live: { version: C } });
  expect((await sim.run("promote", "ccccccc")).outcome).toBe("unchanged");
});

test("a whole version is not taken for the start of another, nor does --from leave 1.2.300-rc for 1.2.300", async () => {
  const sim = await new Simulation().deployed("1.2.100", "1.2.100-rc", "1.2.300-rc");

  expect((await sim.run("rollback", undefined, { from: "1.2.300" })).outcome).toBe("unchanged");
  expect((await sim.run("rollback", "1.2.100")).live.version).toBe("1.2.100");
});

test("--from is unchanged for a version that several others start with", async () => {
  const sim = await new Simulation().deployed("1.2.300-rc1", "1.2.300-rc2");

  expect((await sim.run("rollback", undefined, { from: "1.2.300" })).outcome).toBe("unchanged");
});

test.each([
  ["staged", {}, { promote: false }],
  ["paused", { balancer: "percent", config: { steps: [{ weight: 50, forMs: null }] } }, {}],
])("a version that was %s and replaced does not promote one that starts with it", async (_, options, flags) => {
  const sim = await new Simulation(options).deployed("v1");
  for (const version of ["1.2.300", "other", "1.2.300-rc"])
    expect((await sim.run("deploy", version, flags)).outcome).toBe("staged");
  await sim.run("prune");

  expect((await sim.run("promote", "1.2.300")).error?.code).toBe("nothing-to-promote");
});

test("logs, exec and ssh take a commit's id as it is shown", async () => {
  const sim = await new Simulation().deployed(C);

  expect((await sim.run("ssh", C.slice(0, 12))).error.code).toBe("needs-ssh");
});

test("progress shows a commit's id cut short, and the result has it whole", async () => {
  const sim = new Simulation();
  const { live } = await sim.run("deploy", A);

  const titles = sim.processes[0].events.flatMap((event) => event.title ?? []).join("\n");
  expect([live.version, titles.includes(A), titles.includes(`${A.slice(0, 12)} (`)]).toEqual([A, false, true]);
});

describe("a reply with the start of a version", () => {
  const checks = [httpCheck("version", { version: { short: true } })];
  const read = (command, live, green, seen, passed) => {
    const releases = [
      { id: "r1", version: live, role: "live" },
      { id: "r2", version: green, role: "green" },
    ];
    const round = { passed, results: [{ passed, reason: passed ? null : "no", version: seen }] };
    const read = withFullVersions({ releases, run: { command, green: "r2" } }, green, checks, round);
    return [read.passed, read.results[0].version];
  };

  test("counts as the whole, for green and for blue", () => {
    expect(read("deploy", A, C, "ccccccc", true)).toEqual([true, C]);
    expect(read("deploy", A, C, "aaaaaaa", false)).toEqual([false, A]);
  });

  test("proves no new version if the live one would give it too, and never blocks a rollback", () => {
    expect(read("deploy", A, B, "aaaaaaa", true)).toEqual([false, A]);
    expect(read("deploy", "1.10.10", "1.10.100", "1.10.10", true)).toEqual([false, "1.10.10"]);
    expect(read("deploy", A, A, "aaaaaaa", true)).toEqual([true, A]);
    expect(read("rollback", B, A, "aaaaaaa", true)).toEqual([true, A]);
  });
});
