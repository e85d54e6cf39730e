import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { latestLine } from "../../src/remote/logs.js";
import TAILS from "../../src/remote/scripts/lib/tails.sh" with { type: "text" };
import { finish } from "../../src/remote/ssh-process.js";
import { execa } from "../../src/system/execa.js";
import { secret } from "../../src/system/secrets.js";
import { scratchFolder } from "../support/scratch.js";
import { knowing } from "./fresh-secrets.js";

const KEY = createHash("shake256", { outputLength: 2250 }).update("a key").digest("base64");
/** Of words, so that no piece of it can be told from ordinary text. */
const PHRASE = secret("many plain words ".repeat(180).trim());

function streamed({ MaskedStream }: Awaited<ReturnType<typeof knowing>>, chunks: string[]): string {
  let shown = "";
  const stream = new MaskedStream((text) => (shown += text));
  for (const chunk of chunks) stream.write(chunk);
  stream.flush();
  return shown;
}

test("any piece of a key from 12 characters is masked, whoever cut it, but no word that a secret has in it", async () => {
  const { mask } = await knowing(
    KEY,
    "shop-production-8fK2x9Qm4Tz7w1E5",
    `postgres://app:${KEY.slice(0, 20)}@db.example.com`,
  );
  for (let start = 0; start < 200; start++)
    for (const length of [12, 13, 1980]) expect(mask(`<${KEY.slice(start, start + length)}…`)).toBe("<[secret]…");
  expect(mask("shop-production-r1 at db.example.com")).toBe("shop-production-r1 at db.example.com");
});

test("output that ends in the middle of a secret does not show its start", async () => {
  const secrets = await knowing("pa55 word!", "testing-token");
  expect(streamed(secrets, ["is pa", "55 wo"])).toBe("is [secret]");
  expect(streamed(secrets, ["a test"])).toBe("a test");
});

test("a secret is masked wherever journald breaks a long line in it", async () => {
  const value = 'two "plain" words';
  const [secrets, spelled] = [await knowing(value), JSON.stringify(value).slice(1, -1)];
  for (let cut = 1; cut < spelled.length; cut++) {
    const lines = [`${spelled.slice(0, cut).padStart(48 * 1024, ".")}\n`, `${spelled.slice(cut)} end\n`];
    for (const shown of [secrets.mask(lines.join("")), streamed(secrets, lines)])
      expect(shown.replace(/^\.+/, "")).toBe("[secret] end\n");
  }
});

describe("on a machine", () => {
  function run(script: string, log: string): string {
    const file = join(scratchFolder(), "log");
    writeFileSync(file, log);
    return execFileSync("sh", ["-ec", script, "sh", file], { encoding: "utf8" });
  }

  test("what a boot is doing is its last whole line, masked", () => {
    const doing = (log: string) => latestLine(run(`${TAILS}file_ending "$1"`, log));
    expect(doing(`first\n+ export KEY='${PHRASE}'\n\n`)).toBe("+ export KEY='[secret]'");
    expect(doing(`first\n+ export KEY='${PHRASE.slice(0, 100)}`)).toBe("first");
    expect(doing(`first\n${PHRASE.repeat(6)}\n`)).toBe("");
  });

  test("the end of a log never starts in the middle of a line", () => {
    // Each cuts lines into records, and counts those. Only Docker joins them again.
    const readers = `log=$1
      docker() { sed 's/$/|/' "$log" | fold -b -w 16384 | tail -n "$3" | tr -d '\\n' | tr '|' '\\n'; }
      journalctl() { fold -b -w 49152 "$log" | tail -n "$6"; }\n`;
    const log = `first\n${"x".repeat(100_000)}\nlast\n`;
    const tail = (kind: string, count: number) => run(`${readers}${TAILS}${kind}_tail ${count} name`, log);
    for (const kind of ["container", "unit"]) {
      expect([1, 2, 3].map((count) => tail(kind, count))).toEqual(["last\n", "last\n", "last\n"]);
      expect(tail(kind, 40).replaceAll("\n", "")).toBe(log.replaceAll("\n", ""));
    }
  });

  test("nor does what is kept of a very long reply", async () => {
    const child = execa("sh", ["-c", "head -c 3000000 /dev/zero | tr '\\0' x; echo; echo last"], { buffer: false });
    expect((await finish(child, { signal: new AbortController().signal })).stdout.slice(0, 20)).toBe("last\n");
  });
});
