// `npm run test:crash`: kills real commands, and sums up what became of each kill. Arguments go to Jest, so
// `npm run test:crash -- ec2` picks a file and `-- -t promote` a test. `-- guests` picks the kills on real guests, which need
// root on Linux. CRASH_SEED repeats an earlier run's choices.
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { root } from "../../scripts/set-up.js";

const count = (kills, measure) => kills.reduce((sum, kill) => sum + Number(measure(kill)), 0);

const COLUMNS = {
  kills: () => 1,
  "as aimed": ({ aim, landed }) => aim === landed,
  "in Pulumi": ({ landed }) => landed.startsWith("inside"),
  recovered: ({ faults }) => faults.length === 0,
  leaked: ({ leaks }) => leaks.length,
  "IPs listed": ({ byHand }) => byHand.length,
  requests: ({ requests }) => requests,
  failed: ({ failed }) => failed.length,
  "cut by a move": ({ cut }) => cut,
};

function printSummary(kills) {
  for (const { platform, kind, victim, aim, landed } of kills) {
    console.log(`${platform} ${kind}: ${victim} killed ${landed}${aim === landed ? "" : `, not ${aim}`}`);
  }
  const nameOf = ({ platform, kind }) => `${platform}: ${kind}`;
  const names = [...new Set(kills.map(nameOf))].sort();
  const groups = [...names.map((name) => [name, kills.filter((kill) => nameOf(kill) === name)]), ["all", kills]];
  const row = (group) => Object.fromEntries(Object.entries(COLUMNS).map(([name, of]) => [name, count(group, of)]));
  console.table(Object.fromEntries(groups.map(([name, group]) => [name, row(group)])));
}

const folder = mkdtempSync(join(tmpdir(), "cutover-crash-"));
const env = { CRASH_SEED: String(randomInt(1e6)), ...process.env, CRASH_REPORT: join(folder, "kills.jsonl") };
writeFileSync(env.CRASH_REPORT, "");
const given = process.argv.slice(2);
const onGuests = ["test/real/run.js", "--testMatch", "**/test/real/*.crash.ts"];
const others = ["scripts/test.js", "--config", "test/crash/jest.config.js", ...given];
const parts = given[0] === "guests" ? [onGuests] : given.length > 0 ? [others] : [others, onGuests];
const statuses = parts.map((args) => spawnSync(process.execPath, args, { cwd: root, env, stdio: "inherit" }).status);
const lines = readFileSync(env.CRASH_REPORT, "utf8").split("\n").filter(Boolean);
rmSync(folder, { recursive: true });

printSummary(lines.map((line) => JSON.parse(line)));
console.log(`CRASH_SEED=${env.CRASH_SEED}, ${Math.round(process.uptime())} s`);
process.exitCode = statuses.every((status) => status === 0) ? 0 : 1;
