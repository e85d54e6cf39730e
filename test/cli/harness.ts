import { spawn } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { until } from "../support/until.js";

/** Gives a test file folders that are removed afterwards. */
export function useFolders() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "cutover-cli-")));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return () => mkdtempSync(join(root, "t"));
}

/** Gives a test file a way to start the CLI as a process. `library` is the body of the function that opens one. */
export function useCli() {
  const folder = useFolders();
  const program = join(folder(), "cli.mjs");
  const children = [];
  beforeAll(async () => {
    const path = fileURLToPath(new URL("stand-in-library.ts", import.meta.url));
    await build({
      entryPoints: [fileURLToPath(new URL("../../src/cli/cutover.main.ts", import.meta.url))],
      plugins: [
        { name: "stand-in", setup: (on) => on.onResolve({ filter: /environment\/open\.js$/ }, () => ({ path })) },
      ],
      outfile: program,
      bundle: true,
      format: "esm",
      platform: "node",
      banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
    });
  });
  afterEach(() => children.splice(0).forEach((child) => child.kill("SIGKILL")));

  function start(args, library = "return {}", { env = {}, node = [] } = {}) {
    const standIn = join(folder(), "library.mjs");
    const tools = "options, emit, invalid, secret, release, result";
    writeFileSync(standIn, `export default async ({ ${tools} }) => { ${library} }`);
    const quiet = { CI: "", NO_COLOR: "", FORCE_COLOR: undefined, TERM: "xterm", npm_command: undefined };
    const child = spawn(process.execPath, [...node, program, ...args], {
      env: { ...process.env, ...quiet, STAND_IN: standIn, ...env },
    });
    children.push(child);
    const seen = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
    return {
      child,
      shows: (text) => until(`stderr shows ${text}`, () => seen.stderr.includes(text)),
      done: new Promise<{ code: number; stdout: string; stderr: string }>((resolve) =>
        child.on("close", (code) => resolve({ code, ...seen })),
      ),
    };
  }
  return { folder, start, run: (...args: Parameters<typeof start>) => start(...args).done };
}

/** Node's arguments for a process that takes its three pipes for a terminal. */
export const AS_TERMINAL = [
  "--import",
  `data:text/javascript,${encodeURIComponent(`
    import tty from "node:tty";
    import { syncBuiltinESMExports } from "node:module";
    for (const stream of [process.stdin, process.stdout, process.stderr]) Object.assign(stream, { isTTY: true, columns: 80 });
    tty.isatty = () => true;
    syncBuiltinESMExports();`)}`,
];
