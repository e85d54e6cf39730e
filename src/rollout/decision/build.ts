// From the start of a run to a green that exists.
import { hasListedStacks, isPerRelease, layersOf, releaseId, type Layer } from "../layout.js";
import { hasReached, holderOf, withRole } from "../model/queries.js";
import type { Release, Run } from "../model/state.js";
import { needsSealing, proofFor } from "../proof.js";
import { makeRoom } from "./clean-up.js";
import { connect, outlastMigrations, runMigration } from "./service.js";
import { during, firstOf, hook, record, type Next } from "./step.js";
import type { View } from "./view.js";

export function preflight({ seen }: View): Next {
  return seen.run.preflightPassed ? null : { kind: "preflight" };
}

export function setUpAddress({ state, addressCall }: View): Next {
  if (state.removingAddress) return { kind: "destroy-address" };
  const isCurrent = state.address !== null && (state.address.stack === null || state.address.call === addressCall);
  return isCurrent ? null : { kind: "address" };
}

/** Keeps the staged or the live release if nothing about it would change. */
export function reuse(view: View, run: Run): Next {
  const { state, seen, config } = view;
  const isCandidate = (release: Release | undefined): boolean =>
    release?.version === run.version &&
    (release.role === "staged" || (release.proven && holderOf(state) === release.id)) &&
    hasListedStacks(config, release) &&
    !seen.run.differs.has(release.id);
  const release = [withRole(state, "staged"), withRole(state, "live")].find(isCandidate);
  if (!release || run.options.replace) return null;
  const comparing = firstOf(layersOf(config), (layer) => {
    if (!isPerRelease(layer)) return bringUp(view, run, release, layer);
    return isSame(view, release, layer) ? null : { kind: "compare", release, layer };
  });
  if (comparing) return comparing;
  if (release.role === "staged") return record({ type: "green-reused", release: release.id });
  return seen.epoch.confirmed.has(release.id) ? record({ type: "unchanged" }) : { kind: "verify-live", release };
}

function isSame({ seen }: View, { id }: Release, { name }: Layer): boolean {
  return seen.run.same.some(({ release, layer }) => release === id && layer === name);
}

export function intendGreen({ state, random }: View): Next {
  return record({ type: "green-intended", release: releaseId(state, random) });
}

function isBeingBuilt(run: Run, green: Release): boolean {
  return green.role === "green" && !hasReached(run, "prepared");
}

export function build(view: View, run: Run, green: Release): Next {
  if (!isBeingBuilt(run, green)) return null;
  // A step journals both the intent and the result, so an intent alone means that the creation was cut off.
  if (green.stacks.some((stack) => stack.status === "creating"))
    return record({ type: "green-dropped", condemn: true });
  return (
    (green.stacks.length === 0 ? during("clean-up", makeRoom(view, run)) : null) ??
    firstOf(layersOf(view.config), (layer) =>
      layer.scope === "machine"
        ? (hook(view, "beforeCreate", green) ??
          migrateFirst(view, run, green) ??
          bringUp(view, run, green, layer) ??
          connect(run, green) ??
          hook(view, "afterCreate", green))
        : bringUp(view, run, green, layer),
    )
  );
}

function migrateFirst(view: View, run: Run, green: Release): Next {
  const isDue = run.command === "deploy" && view.config.hooks.migrate?.when === "before-create";
  const next = isDue ? hook(view, "migrate", green) : null;
  return next && (outlastMigrations(view, green) ?? next);
}

export function migrate(view: View, run: Run, green: Release): Next {
  const next = isBeingBuilt(run, green) ? (hook(view, "migrate", green) ?? runMigration(green)) : null;
  return next && (outlastMigrations(view, green) ?? next);
}

/** Blue's are unsealed at the same time, so that going back to it will need neither the store nor the keyring. */
export function sealChecks({ state, seen, config }: View, run: Run, green: Release): Next {
  if (seen.run.sealed.has(green.id)) return null;
  const proofs = [proofFor(config, state, green), run.options.promote ? withRole(state, "live")?.proof : null];
  return proofs.some((proof) => needsSealing(proof ?? null)) ? { kind: "seal", release: green } : null;
}

function bringUp(view: View, run: Run, release: Release, layer: Layer): Next {
  if (layer.scope === "ref") return null;
  if (layer.scope === "shared") {
    if (run.command !== "deploy" || run.sharedReady.includes(`${release.id}/${layer.name}`)) return null;
    return { kind: isSame(view, release, layer) ? "gate" : "create", release, layer };
  }
  const status = release.stacks.find(({ name }) => name === layer.name)?.status;
  return status === "ready" ? null : { kind: status === "created" ? "gate" : "create", release, layer };
}
