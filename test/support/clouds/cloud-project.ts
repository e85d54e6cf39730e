import { get } from "../load.js";
import { createProject } from "../project.js";
import type { CloudConfigParts, StandInCloud } from "./cloud.js";

/** A project on a stand-in cloud, with a view of what the cloud has. */
export async function projectOn(cloud: StandInCloud, parts: CloudConfigParts = {}) {
  const project = await createProject({ config: cloud.config(parts), env: cloud.env });
  return {
    project,
    deploy: (version: string, outcome = "deployed") => project.expectOutcome(outcome, ["deploy", version]),
    /** The version that answers at the cloud's only floating IP. */
    serving: async () => (await get(`http://${cloud.addresses()[0]!.host}:${cloud.port}/`)).version,
    /** Of the machines that exist, oldest first. */
    versions: () => cloud.machines().map(({ version }) => version),
  };
}
