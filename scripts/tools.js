// Installs the programs that the demo, the tests and the benchmark need from conda-forge, each into .tools/<name>.
// It imports only Node's own modules, because it also runs before the npm dependencies are there.
import { spawnSync } from "node:child_process";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

const PACKAGES = {
  pulumi: ["pulumi-core"],
  moto: ["moto", "flask", "flask-cors"],
  minio: ["minio-server"],
  actionlint: ["actionlint"],
  node24: ["nodejs=24"],
  caddy: ["caddy"],
  redis: ["redis-server"],
  "aws-provider": ["--no-deps", "terraform-provider-aws"],
};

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

/** Like `toolDirectory`, but first tries to install the tool. */
export function installTool(tool) {
  const [installer, ...args] = installCommand(tool);
  if (toolDirectory(tool) === null && onPath(installer)) {
    console.error(`Installing ${PACKAGES[tool][0]} from conda-forge`);
    // Without a receipt, whatever is there was cut off half-way.
    rmSync(prefixOf(tool), { recursive: true, force: true });
    const { status } = spawnSync(installer, args, { stdio: ["ignore", "ignore", "inherit"] });
    if (status === 0) writeFileSync(receiptOf(tool), "");
  }
  return toolDirectory(tool);
}
