import { spawn } from "node:child_process";
import { once } from "node:events";
import type { StateConfig } from "../../src/contracts/config.js";
import { IS_FULL_MATRIX, matrixTest } from "../support/matrix.js";
import { startMinio } from "../support/minio.js";
import { buildScript, scratchFolder } from "../support/scratch.js";
import { describeWith } from "../support/tools.js";
import { until } from "../support/until.js";

const RACERS = IS_FULL_MATRIX ? 20 : 8;
const PROMISE = `${RACERS} processes that race for the lease, half of them dying with it, never yield two owners`;

/** Each racer takes two turns, and prints the number of each. */
async function race(state: StateConfig, env = {}) {
  const command = [buildScript("test/state/racer.script.ts"), JSON.stringify(state), scratchFolder()];
  const racers = Array.from({ length: RACERS }, (_, index) => {
    const options = { env: { ...process.env, ...env }, timeout: 200_000 };
    const child = spawn(process.execPath, [...command, index % 2 ? "dies" : "frees"], options);
    const racer = { child, closed: once(child, "close"), stdout: "", stderr: "" };
    child.stdout.on("data", (text) => (racer.stdout += text));
    child.stderr.on("data", (text) => (racer.stderr += text));
    return racer;
  });
  try {
    await until("all are ready", () => racers.every(({ stdout, stderr }) => stdout || stderr));
  } finally {
    for (const { child } of racers) child.stdin.end();
    await Promise.all(racers.map(({ closed }) => closed));
  }
  expect(racers.map(({ stderr }) => stderr).join("")).toBe("");
  const turns = racers.flatMap(({ stdout }) => stdout.match(/\d+/g) ?? []).map(Number);
  expect(turns.sort((a, b) => a - b)).toEqual(Array.from({ length: 2 * RACERS }, (_, index) => index + 1));
}

describe("on a directory", () => {
  matrixTest(PROMISE, () => race({ kind: "directory", path: scratchFolder() }));
});

describeWith("minio", "on MinIO", () => {
  test(PROMISE, async () => {
    const { bucket, endpoint, env, stop } = await startMinio();
    await race({ kind: "s3", bucket, prefix: "", endpoint }, env).finally(stop);
  });
});
