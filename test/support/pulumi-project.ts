// A user's own Pulumi project, in a folder of a test's project.
import { readFileSync } from "node:fs";
import { pluginScript, putOnPath } from "./plugins/shim.js";
import { filesUnder, type Project } from "./project.js";

const PREAMBLE = `
const pulumi = require("@pulumi/pulumi");
const [config, cutover] = [new pulumi.Config(), new pulumi.Config("cutover")];
class Thing extends pulumi.CustomResource {
  constructor(key, value = "plain") { super("things:index:Thing", key, { key, value }); }
}`;

/** In JavaScript, which starts faster. `yaml` is added to its Pulumi.yaml. */
export function writePulumiProject(project: Project, dir: string, program: string, yaml = ""): void {
  putOnPath(project, "pulumi-language-nodejs", `exec "${process.execPath}" "${pluginScript("language-nodejs")}" "$@"`);
  project.write(
    `${dir}/Pulumi.yaml`,
    `name: theirs\nruntime: { name: nodejs, options: { typescript: false } }\n${yaml}`,
  );
  project.write(`${dir}/index.js`, `${PREAMBLE}\n${program}`);
}

/** Each file's text, less what the plugin "things" keeps there. */
export function snapshotOf(project: Project, dir: string): Record<string, string> {
  const files = filesUnder(project.path(dir)).filter((file) => !file.includes("/things/"));
  return Object.fromEntries(files.map((file) => [file, readFileSync(file, "utf8")]));
}

/** The files of the store, the home folder and the temporary folder that hold the text. */
export function filesHolding({ env, directory }: Project, text: string): string[] {
  const files = [`${directory}/.cutover`, env.HOME, env.TMPDIR].flatMap(filesUnder);
  return files.filter((file) => readFileSync(file, "utf8").includes(text));
}
