// Signals to a real deploy: those that ask it to stop, and the one that freezes it.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { findLeaks } from "../crash/audit.js";
import { localSite, type Site } from "../crash/sites.js";
import { storeOf } from "../crash/store.js";
import type { Running } from "../support/cli-run.js";
import { matrixTest } from "../support/matrix.js";
import { usePlugin } from "../support/plugins/shim.js";
import { code, type Project } from "../support/project.js";
import { until } from "../support/until.js";

const PROMISED_MS = 7000;

/** Its create hangs while the file create-slow.hang exists. */
const SLOW_STACK = {
  name: "slow",
  scope: "release",
  program: code(`async () => {
    const { CustomResource } = await import("@pulumi/pulumi");
    new CustomResource("things:index:Thing", "slow", { key: "slow" });
  }`),
};

/** Hangs while the file hook.hang exists, and does not yield to SIGTERM. */
const STUBBORN_HOOK = ["sh", "-c", "trap '' TERM; echo $$ > hook.pid; while [ -e hook.hang ]; do sleep 0.1; done"];

let site: Site;
let project: Project;
let store: ReturnType<typeof storeOf>;
let live = "v1";

beforeAll(async () => {
  site = await localSite();
  ({ project } = site);
  store = storeOf(project);
  usePlugin(project, "things");
  await project.expectOutcome("deployed", ["deploy", live]);
});

/** Starts a deploy, and returns once it hangs inside the plugin or the hook. */
async function deployUntilHung(place: "create-slow" | "hook", version: string, lease = "20s"): Promise<Running> {
  const inHook = place === "hook";
  site.configure({ lease, stacks: inHook ? [] : [SLOW_STACK], hooks: inHook ? { beforeCreate: STUBBORN_HOOK } : {} });
  rmSync(project.path(`${place}.pid`), { force: true });
  project.write(`${place}.hang`, "");
  const run = project.start(["deploy", version]);
  await until(`the deploy hangs in ${place}`, () => existsSync(project.path(`${place}.pid`)) || !run.isRunning());
  if (!run.isRunning()) throw new Error(run.output.stderr);
  return run;
}

async function deployUndisturbed(version: string) {
  for (const place of ["create-slow", "hook"]) rmSync(project.path(`${place}.hang`), { force: true });
  site.configure({ lease: "20s", stacks: [] });
  const result = await project.expectOutcome("deployed", ["deploy", version]);
  live = version;
  return result;
}

test.each([
  ["SIGINT", "a Pulumi operation", 130, "create-slow"],
  ["SIGTERM", "a hook", 143, "hook"],
] as const)("%s inside %s ends all of it in time, frees the lease and exits %d", async (signal, _, exitCode, place) => {
  const run = await deployUntilHung(place, "v2");

  run.killGroup(signal);
  const tooLate = setTimeout(run.killGroup, PROMISED_MS, "SIGKILL");
  const stopped = await run.finished;
  clearTimeout(tooLate);

  expect(stopped).toMatchObject({ code: exitCode, result: { outcome: "interrupted" } });
  expect([project.strays(), store.leaseOwner(), await project.serving()]).toEqual([[], null, live]);
  expect(await project.expectOutcome("ok", ["status"])).toMatchObject({ lock: null, interrupted: { version: "v2" } });
});

test("a second signal exits without waiting for the hook or the lease, and the same command finishes the job", async () => {
  const run = await deployUntilHung("hook", "v2");

  // Both wait for the frozen process, so the second comes before the first has been dealt with.
  for (const signal of ["SIGSTOP", "SIGINT", "SIGTERM", "SIGCONT"] as const) run.kill(signal);

  expect([130, 143]).toContain((await run.finished).code);
  expect(store.leaseOwner()).toMatchObject({ pid: run.pid });
  await until("the hook and the engine have ended", () => project.strays().length === 0);
  expect(await findLeaks(site, await deployUndisturbed("v2"))).toEqual([]);
});

matrixTest("an owner that is frozen past its lease is taken over, and changes nothing when it wakes", async () => {
  const sleeper = await deployUntilHung("create-slow", "v3", "2s");
  sleeper.kill("SIGSTOP");
  const result = await deployUndisturbed("v4");
  const world = () => [store.lastSeq(), project.machines(), project.stacks(), store.leaseOwner()];
  const before = world();

  sleeper.kill("SIGCONT");

  expect(await sleeper.finished).toMatchObject({ code: 1, result: { error: { code: "lease-lost" } } });
  expect([world(), await project.serving(), await findLeaks(site, result)]).toEqual([before, "v4", []]);
});

test("an owner that wakes to find its lease on another host stops its own engine", async () => {
  const sleeper = await deployUntilHung("create-slow", "v5");
  sleeper.kill("SIGSTOP");
  // A new owner on this host would end the engine itself. One on another can only write to the store.
  const lease = JSON.parse(readFileSync(store.path("lease.json"), "utf8"));
  const theirs = JSON.stringify({ ...lease, claim: { ...lease.claim, token: "another host's", process: null } });
  const records = store.lastSeq();
  expect(project.strays()).toContain(Number(project.read("create-slow.pid")));
  writeFileSync(store.path("lease.json"), theirs);

  sleeper.kill("SIGCONT");

  expect(await sleeper.finished).toMatchObject({ code: 1, result: { error: { code: "lease-lost" } } });
  expect([project.strays(), store.lastSeq(), await project.serving()]).toEqual([[], records, live]);
  expect(readFileSync(store.path("lease.json"), "utf8")).toBe(theirs);
});
