// `npm start` and `npm run demo:fleet`: the real CLI replaces the example app under continuous load, and every request is counted.
import { constants } from "node:os";
import { styleText } from "node:util";
import { createSandbox, removeKilledDemos } from "./demo-sandbox.js";
import { get, startClients } from "./load.js";
import { findEngine, installDependencies, runOrExit } from "./set-up.js";
import { findHaproxy } from "./tools.js";

/** By environment. Each step has the exit code that it must have, and the version that must answer afterwards. */
const DEMOS = {
  local: {
    steps: [
      { command: "deploy v1", why: "The first release", exitCode: 0, serving: "v1" },
      { command: "deploy v2", why: "Replace it under load", exitCode: 0, serving: "v2" },
      { command: "deploy v3-broken", why: "A broken release gets no traffic", exitCode: 3, serving: "v2" },
      { command: "deploy v4 --no-promote", why: "Stage a release", exitCode: 0, serving: "v2" },
      { command: "promote", why: "Give it the traffic", exitCode: 0, serving: "v4" },
      { command: "rollback", why: "Go back to the standby", exitCode: 0, serving: "v2" },
    ],
    clients: ["/", "/", "/", "/slow", "/slow"],
  },
  fleet: {
    steps: [
      { command: "deploy v1", why: "Three machines behind HAProxy", exitCode: 0, serving: "v1" },
      { command: "deploy v2", why: "Shift the traffic in steps", exitCode: 0, serving: "v2" },
      { command: "deploy v3-flaky", why: "Its checks pass, but it fails visitors", exitCode: 4, serving: "v2" },
    ],
    clients: [...Array(16).fill("/"), "/slow", "/slow"],
    /** Visitors are meant to meet this release's own errors, and no others. */
    flaky: "v3-flaky",
  },
};
const environment = process.argv[2] ?? "local";
const { steps, clients, flaky } = DEMOS[environment];
const FAILURES_SHOWN = 5;

const bold = (text) => (process.stdout.isTTY && !process.env.NO_COLOR ? styleText("bold", text) : text);
const announce = (command, why) => console.log(`\n${bold(`$ cutover ${command}`)}  # ${why}`);

installDependencies();
runOrExit(process.execPath, ["scripts/bundle.js"]);
// Where this finds none, cutover installs the engine itself.
findEngine();
// Where this finds none, cutover says how to install it.
if (environment === "fleet") findHaproxy();
await removeKilledDemos();

const sandbox = await createSandbox(environment);
const url = `http://127.0.0.1:${sandbox.port}`;
let load = null;
let stoppedBy = null;
let isCleaningUp = false;

function stop(signal) {
  if (!stoppedBy && !isCleaningUp) sandbox.interrupt();
  stoppedBy ??= signal;
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, stop);
// As in `npm start | head`.
process.stdout.on("error", () => stop("SIGPIPE"));

try {
  for (const { command, why, exitCode, serving } of steps) {
    if (stoppedBy) break;
    announce(command, why);
    const code = await sandbox.cutover(command.split(" "));
    if (stoppedBy) break;
    if (code !== exitCode) throw new Error(`The command should have exited with ${exitCode}, not ${code}.`);
    const { version } = await get(url);
    if (version !== serving) throw new Error(`${url} should answer as ${serving}, not ${version}.`);
    load ??= startClients(url, clients, { pauseMs: 40, limitMs: 30 * 60_000 });
    console.log(`${url} answers as ${version}`);
  }
} catch (error) {
  console.error(`\nThe demo failed. ${error.message}`);
  process.exitCode = 1;
}

isCleaningUp = true;
const report = await load?.stop();
announce("destroy --yes", "Clean up");
if (!(await sandbox.destroy())) {
  console.error(`The clean-up failed. The next \`npm start\` tries again, with the records in ${sandbox.folder}.`);
  process.exitCode = 1;
}

if (report) {
  const failures = report.failures.filter((line) => !line.endsWith(`status 500 from ${flaky}`));
  const own = `${report.failures.length - failures.length} failed by ${flaky} before it was caught, ${failures.length} failed otherwise`;
  for (const failure of failures.slice(0, FAILURES_SHOWN)) console.error(failure);
  console.log(`\n${bold(`${report.requests} requests, ${flaky ? own : `${failures.length} failed`}`)}`);
  if (failures.length > 0) process.exitCode = 1;
}
if (stoppedBy) process.exitCode = 128 + constants.signals[stoppedBy];
