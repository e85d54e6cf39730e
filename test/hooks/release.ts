import type { ReleaseReport } from "../../src/contracts/results.js";

export function release(number: number): ReleaseReport {
  const host = `192.0.2.${number}`;
  return {
    ...{ id: `r${number}`, version: `v${number}`, stacks: [], since: "2026-01-01T00:00:00Z", expiresAt: null },
    ...{ proven: false, adopted: false, irreversible: false },
    machines: [{ id: `m${number}`, host, url: `http://${host}` }],
  };
}
