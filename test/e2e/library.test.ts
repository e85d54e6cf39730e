import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { packageRoot } from "../../src/system/paths.js";
import { createProject } from "../support/project.js";

const SCRIPT = `
import { openEnvironment } from "${pathToFileURL(join(packageRoot(), "dist/index.js")).href}";

const handlers = () => ["SIGINT", "SIGTERM", "uncaughtException", "unhandledRejection"].map((name) => process.listenerCount(name));
const before = handlers();
const stop = new AbortController();
process.once("SIGTERM", () => stop.abort());
const events = [];
const shop = await openEnvironment({
  onEvent(event) {
    events.push(event);
    if (event.type === "step-started" && event.step === "check" && !stop.signal.aborted) process.kill(process.pid, "SIGTERM");
  },
});
const results = [await shop.deploy("v1", { signal: stop.signal }), await shop.status()];
results.push(await shop.deploy("v1"), await shop.promote("v9"), await shop.canary());
console.log(JSON.stringify({ results, events, handlers: [before, handlers()] }));
`;

test("a script stops a deploy at SIGTERM through its signal, finishes it on the same Environment, and exits by itself", async () => {
  const project = await createProject({ files: { "release.mjs": SCRIPT } });
  const { code, stderr, result } = await project.spawn([process.execPath, "release.mjs"]).finished;

  expect([code, stderr]).toEqual([0, ""]);
  expect(result.results).toMatchObject([
    { outcome: "interrupted" },
    { outcome: "ok", lock: null, interrupted: { version: "v1" } },
    { outcome: "deployed", live: { version: "v1" } },
    { outcome: "error", error: { code: "nothing-to-promote" } },
    { outcome: "healthy", warnings: [] },
  ]);
  const steps = (type) => result.events.filter((event) => event.type === type).map(({ step }) => step);
  expect(steps("step-finished")).toEqual(steps("step-started"));
  expect(steps("step-started").filter((step) => /^(create|check)$/.test(step))).toEqual(["create", "check", "check"]);
  expect(result.handlers[1]).toEqual(result.handlers[0]);
  expect([await project.serving(), project.strays()]).toEqual(["v1", []]);
});
