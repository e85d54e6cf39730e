// Installs the programs that the demo, the tests and the benchmark need from conda-forge or Debian, each into .tools/<name>.
// It imports only Node's own modules, because it also runs before the npm dependencies are there.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const PACKAGES = {
  pulumi: ["pulumi-core"],
  moto: ["moto", "flask", "flask-cors"],
  minio: ["minio-server"],
  actionlint: ["actionlint"],
  shellcheck: ["shellcheck"],
  ruff: ["ruff"],
  node24: ["nodejs=24"],
  // The version of TESTED_PROXY in src/remote/proxy-image.ts.
  caddy: ["caddy=2.11.2"],
  prometheus: ["prometheus"],
  redis: ["redis-server"],
  gitea: ["--no-deps", "gitea"],
  "aws-provider": ["--no-deps", "terraform-provider-aws"],
};

export const TOOLS = Object.keys(PACKAGES);

const prefixOf = (tool) => fileURLToPath(new URL(`../.tools/${tool}`, import.meta.url));
const receiptOf = (tool) => join(prefixOf(tool), ".installed");

export function onPath(program) {
  return (process.env.PATH ?? "").split(delimiter).some((directory) => existsSync(join(directory, program)));
}

/** The command that installs a tool, as a list of words. */
export function installCommand(tool) {
  const installer = ["micromamba", "mamba", "conda"].find(onPath) ?? "micromamba";
  const channel = ["--override-channels", "-c", "conda-forge"];
  return [installer, "create", "--yes", "--quiet", "--prefix", prefixOf(tool), ...channel, ...PACKAGES[tool]];
}

/** The folder with a tool's programs, or null if it is not installed. */
export function toolDirectory(tool) {
  return existsSync(receiptOf(tool)) ? join(prefixOf(tool), "bin") : null;
}

/** conda-forge has no HAProxy. This unpacks Debian's, with the libraries that the system lacks, and needs no root. */
function unpackHaproxy(prefix) {
  const [lists, packages, bin] = ["lists", "packages", "bin"].map((name) => join(prefix, name));
  for (const folder of [join(lists, "partial"), packages, bin]) mkdirSync(folder, { recursive: true });
  const run = (program, ...args) =>
    spawnSync(program, args, { cwd: packages, encoding: "utf8", env: { ...process.env, LC_ALL: "C" } });
  const apt = (...args) => run("apt-get", "-o", `Dir::State::Lists=${lists}`, "-o", `Dir::Cache=${lists}`, ...args);
  apt("update");
  const needed =
    apt("--simulate", "--no-install-recommends", "install", "haproxy").stdout.match(/(?<=^Inst )lib\S+/gm) ?? [];
  apt("download", "haproxy", ...needed);
  for (const file of readdirSync(packages)) run("dpkg-deb", "--extract", file, prefix);
  const script = `#!/bin/sh
usr=$(dirname "$0")/../usr
LD_LIBRARY_PATH=$usr/lib/$(uname -m)-linux-gnu exec "$usr/sbin/haproxy" "$@"
`;
  writeFileSync(join(bin, "haproxy"), script, { mode: 0o755 });
  for (const folder of [lists, packages]) rmSync(folder, { recursive: true });
  return spawnSync(join(bin, "haproxy"), ["-v"]).status === 0;
}

/** Puts HAProxy on PATH, unless cutover would find one anyway, and says whether it will find one now. */
export function findHaproxy() {
  if (onPath("haproxy") || existsSync("/usr/sbin/haproxy")) return true;
  if (toolDirectory("haproxy") === null && onPath("apt-get")) {
    console.error("Unpacking HAProxy from the system's package archive");
    rmSync(prefixOf("haproxy"), { recursive: true, force: true });
    if (unpackHaproxy(prefixOf("haproxy"))) writeFileSync(receiptOf("haproxy"), "");
  }
  const directory = toolDirectory("haproxy");
  if (directory) process.env.PATH = [directory, process.env.PATH].join(delimiter);
  return directory !== null;
}

/** Like `toolDirectory`, but first tries to install the tool. */
export function installTool(tool) {
  const [installer, ...args] = installCommand(tool);
  if (toolDirectory(tool) === null && onPath(installer)) {
    console.error(`Installing ${tool} from conda-forge`);
    // Without a receipt, whatever is there was cut off half-way.
    rmSync(prefixOf(tool), { recursive: true, force: true });
    const { status } = spawnSync(installer, args, { stdio: ["ignore", "ignore", "inherit"] });
    if (status === 0) writeFileSync(receiptOf(tool), "");
  }
  return toolDirectory(tool);
}

/** Like `installTool`, for a major version of npm as the tool "npm<major>". The newest needs Node 24, also to be installed. */
export function installNpm(major) {
  const tool = `npm${major}`;
  if (toolDirectory(tool) === null) {
    console.error(`Installing npm ${major}`);
    const env = { ...process.env, PATH: [installTool("node24"), process.env.PATH].join(delimiter) };
    const args = ["install", "--global", "--prefix", prefixOf(tool), "--loglevel=error", `npm@${major}`];
    const { status } = spawnSync("npm", args, { env, stdio: ["ignore", "ignore", "inherit"] });
    if (status === 0) writeFileSync(receiptOf(tool), "");
  }
  return toolDirectory(tool);
}
