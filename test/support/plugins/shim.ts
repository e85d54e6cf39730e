import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { packageRoot } from "../../../src/system/paths.js";
import type { Project } from "../project.js";

/** The path of the stand-in plugin test/support/plugins/<name>.js. */
export function pluginScript(name: string): string {
  return join(packageRoot(), "test/support/plugins", `${name}.js`);
}

/** Puts a shell script first on the project's PATH. */
export function putOnPath(project: Project, name: string, script: string): void {
  const folder = join(project.root, "bin");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  if (!project.env.PATH?.startsWith(folder)) project.env.PATH = [folder, project.env.PATH].join(delimiter);
}

/** Has the engine find a stand-in plugin, as it would a real one. */
export function usePlugin(project: Project, name: string): void {
  putOnPath(project, `pulumi-resource-${name}`, `exec "${process.execPath}" "${pluginScript(name)}" "$@"`);
}
