// Chooses the doors that a new release is built with closed, and warns in `status` of a release that has one open. A
// door is a way into a machine, such as SSH with a password.
import type { Door } from "../../contracts/doors.js";
import type { JsonObject } from "../../contracts/json.js";
import { shellWord } from "../../system/printable.js";
import { label } from "../model/queries.js";
import type { Release, Role, State } from "../model/state.js";
import type { Reader, World } from "../world.js";

/** A `release` with a fingerprint has been built already. One without is only planned. */
export function doorsToClose(
  { world, state }: Reader,
  release: Partial<Pick<Release, "fingerprint" | "closedDoors">>,
  built: { inputs: JsonObject; hasSsh: boolean },
  isRebuild: boolean,
): Door[] | undefined {
  // An existing release keeps the doors that it was built with. Otherwise, after an upgrade of cutover, a preview of
  // the user's program would show a change and the release would be replaced.
  if (release.fingerprint) return release.closedDoors ?? [];
  // Closing a door can fail a release: the user's security groups may shut the checks out, and the token may not be
  // allowed to make a firewall. So a rebuild closes those two only if a proven release has them closed.
  const mayRisk = (door: Door): boolean =>
    !isRebuild || state.releases.some(({ proven, closedDoors }) => proven && closedDoors?.includes(door));
  const doors = world.compute.doors?.({ ...built, addsNoFirewall: !mayRisk("port") });
  return doors?.filter((door) => door !== "groups" || mayRisk(door));
}

const OPEN: Record<Door, string> = {
  password: "SSH may accept a password",
  port: "its own port is open to others than the balancer",
  metadata: "its containers may reach the cloud's metadata service",
  groups: "its security group may open ports that your own groups restrict",
};

/** The roles that get a warning. A green that is being built gets none, and neither does a condemned release. */
const NAMES: Partial<Record<Role, string>> = {
  live: "The live release",
  standby: "The standby",
  staged: "The staged release",
  kept: "The kept release",
};

function remedy({ role, version, expiresAt }: Release): string {
  const replace = `cutover deploy ${version === null ? "<version>" : shellWord(version)} --replace`;
  if (role === "live") return `Its next release will close that. To close it now, run \`${replace}\`.`;
  if (role === "staged") return `To close that, stage it anew with \`${replace} --no-promote\`.`;
  if (role === "kept") return "`cutover prune` removes it.";
  return `That ends when it is retired: by the next deploy, such as \`cutover deploy <live version> --replace\`${expiresAt ? `, or by \`cutover prune\` after ${expiresAt}` : ""}.`;
}

export function warnOfOpenDoors({ compute, emit }: World, { releases }: State): void {
  const wanted = compute.doors?.() ?? [];
  for (const release of releases.filter(({ adopted, machines }) => !adopted && machines.length > 0)) {
    const open = wanted.filter((door) => !release.closedDoors?.includes(door)).map((door) => OPEN[door]);
    const name = NAMES[release.role];
    if (!name || open.length === 0) continue;
    const doors = open.length > 1 ? "doors" : "a door";
    emit({
      type: "warning",
      message: `${name} ${label(release)} still has ${doors} open: ${open.join("; ")}. ${remedy(release)}`,
    });
  }
}
