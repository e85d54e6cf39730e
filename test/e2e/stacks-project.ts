// A project whose own stacks make things (test/support/plugins/things.js).
import { existsSync, readdirSync } from "node:fs";
import { usePlugin } from "../support/plugins/shim.js";
import { code, createProject, type Project, type ProjectOptions } from "../support/project.js";

const PREAMBLE = `
import { existsSync, writeFileSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
class Thing extends pulumi.CustomResource {
  constructor(key, value = "plain") { super("things:index:Thing", key, { key, value }); }
}`;

export const stack = (name: string, scope: string, program: string, more = {}) => ({
  name,
  scope,
  program: code(program),
  ...more,
});

export async function projectWithThings(options: ProjectOptions): Promise<Project> {
  const project = await createProject({ preamble: PREAMBLE, ...options });
  usePlugin(project, "things");
  return project;
}

export const things = (project: Project): string[] =>
  existsSync(project.path("things")) ? readdirSync(project.path("things")).sort() : [];
