// How a script and its values travel, tried on this machine's own shells.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { script, writeFiles } from "../../src/remote/script.js";
import { packageRoot } from "../../src/system/paths.js";
import { scratchFolder } from "../support/scratch.js";

const SCRIPTS = join(packageRoot(), "src/remote/scripts");

/** Debian's sh is dash, and Amazon Linux's is bash. */
const SHELLS = ["sh", "bash --posix"];

function run(command: string, text: string) {
  const [shell, ...options] = command.split(" ");
  const env = { ...process.env, LC_ALL: "C" };
  return spawnSync(shell, [...options, "-eus"], { input: text, encoding: "utf8", env });
}

const pieces = [
  "'",
  '"',
  "\\",
  "\\n",
  "\\c",
  "\\0101",
  "$(echo x)",
  "`",
  "$&",
  "%s",
  " ",
  "\t",
  "\r",
  "-n",
  ")",
  "é🙂\u0081",
];
const textOf = (...more: string[]) => fc.string({ unit: fc.constantFrom(...pieces, ...more) });

describe.each(SHELLS)("in %s", (shell) => {
  test("any value arrives as the text that it was, under its own name", () => {
    const file = 'IFS= read -r first\nIFS= read -r second\nprintf "%s|%s|" "$first" "$second"\ncat\n';
    const arrives = (first: string, second: string, rest: string) =>
      expect(run(shell, script(file, { second, first }, rest)).stdout).toBe(`${first}|${second}|${rest}`);
    fc.assert(fc.property(textOf(), textOf(), textOf("\n"), arrives), { numRuns: 40 });
  });

  test("a file is written byte for byte, in a new folder, and only its owner can read it", () => {
    const path = join(scratchFolder(), "new folder/key");
    const isWritten = (text: string) => {
      run(shell, writeFiles({ [path]: text }));
      expect([readFileSync(path, "utf8"), statSync(path).mode & 0o777]).toEqual([text, 0o600]);
    };
    fc.assert(fc.property(textOf("\n"), isWritten), { numRuns: 40 });
  });

  test("a script that fails stops those that are joined after it, and gives its exit code", () => {
    const text = script("echo first\n(exit 76)\necho never\n") + script("echo never\n");
    expect(run(shell, text)).toMatchObject({ status: 76, stdout: "first\n" });
  });
});

test("a value that is missing, or that would be read as two, is refused", () => {
  const file = "IFS= read -r name\n";
  expect(() => script(file, { nmae: "x" })).toThrow("names name, which was not given");
  expect(() => script(file, { name: "one\ntwo" })).toThrow("line break");
});

test.each(readdirSync(SCRIPTS).filter((name) => name.endsWith(".sh")))(
  "%s is sent with every file that it names",
  (name) => {
    const anyValue = new Proxy({}, { get: () => "" });
    const text = script(readFileSync(join(SCRIPTS, name), "utf8"), anyValue);

    expect(text).not.toMatch(/\.\/(lib|python)\/|^from \w+ import/m);
    expect(run("sh -n", text)).toMatchObject({ status: 0, stderr: "" });
  },
);
