// Part of `npm run lint`: ShellCheck for every shell script, and Ruff for the Python programs that run on machines.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { installCommand, installTool, onPath } from "./tools.js";

const sources = readdirSync("src", { recursive: true }).map((file) => join("src", file));
const endingIn = (ending) => sources.filter((file) => file.endsWith(ending));

function lint(tool, ...args) {
  const directory = installTool(tool);
  if (directory === null && !onPath(tool)) {
    console.error(`${tool} is missing. Install it with: ${installCommand(tool).join(" ")}`);
    process.exitCode = 1;
  } else if (spawnSync(join(directory ?? "", tool), args, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}

lint("shellcheck", ".ci/run", ...endingIn(".sh"));
// 3.7 is the oldest version that Ruff knows. The rules are those of Pyflakes, such as for a name that was not imported.
lint("ruff", "check", "--quiet", "--isolated", "--no-cache", "--target-version=py37", "--select=F", ...endingIn(".py"));
