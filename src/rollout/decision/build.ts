// From the start of a run to a green that exists.
import { hasListedStacks, isPerRelease, layersOf, releaseId, type Layer } from "../layout.js";
import { withRole } from "../model/queries.js";
import type { Release, Run } from "../model/state.js";
import { needsSealing, proofFor } from "../proof.js";
import { makeRoom } from "./clean-up.js";
import { hook } from "./hooks.js";
import { during, firstOf, record, type Next } from "./step.js";
import type { View } from "./view.js";

export function prepare({ state, seen }: View, run: Run): Next {
  if (run.green !== null) return null;
  if (!seen.facts.has("preflight passed")) return { kind: "preflight" };
  if (run.command !== "deploy") return null;
  if (state.removingAddress) return { kind: "destroy-address" };
  const isCurrent = state.address !== null && (state.address.stack === null || state.address.call === seen.addressCall);
  return isCurrent ? null : { kind: "address" };
}

/** Reuses the staged or the live release if nothing about it would change, and otherwise begins a new one. */
export function chooseGreen(view: View, run: Run): Next {
  const { state, seen } = view;
  const twin = [withRole(state, "staged"), withRole(state, "live")].find(
    (release) => release && mayReuse(view, run, release),
  );
  if (!twin) return record({ type: "green-intended", release: releaseId(state, seen.random) });
  return (
    firstOf(layersOf(view.config), (layer) => compare(view, run, twin, layer)) ??
    (twin.role === "staged" ? record({ type: "green-reused", release: twin.id }) : keepLive(view, twin))
  );
}

function mayReuse({ state, seen, config }: View, run: Run, release: Release): boolean {
  if (run.command !== "deploy" || run.options.replace || release.version !== run.version) return false;
  if (release.role === "live" && !(release.proven && state.holder === release.id)) return false;
  return hasListedStacks(config, release) && !seen.facts.has(`differs ${release.id}`);
}

function compare(view: View, run: Run, release: Release, layer: Layer): Next {
  if (!isPerRelease(layer)) return bringUp(view, run, release, layer);
  return view.seen.facts.has(`same ${release.id}/${layer.name}`) ? null : { kind: "compare", release, layer };
}

function keepLive({ state, seen }: View, live: Release): Next {
  return seen.facts.has(`confirmed ${live.id} ${state.moves}`)
    ? record({ type: "unchanged" })
    : { kind: "verify-live", release: live };
}

export function build(view: View, run: Run, green: Release): Next {
  if (green.role !== "green" || run.handedOver) return null;
  // A step journals both the intent and the result, so an intent alone means that the creation was cut off.
  if (green.stacks.some((stack) => stack.status === "creating"))
    return record({ type: "green-dropped", condemn: true });
  return (
    (green.stacks.length === 0 ? during("clean-up", makeRoom(view, run)) : null) ??
    firstOf(layersOf(view.config), (layer) =>
      layer.scope === "machine"
        ? (hook(view, "beforeCreate", green) ?? bringUp(view, run, green, layer) ?? hook(view, "afterCreate", green))
        : bringUp(view, run, green, layer),
    ) ??
    (run.command === "deploy" ? hook(view, "migrate", green) : null)
  );
}

/** Blue's are unsealed at the same time, so that going back to it will need neither the store nor the keyring. */
export function sealChecks({ state, seen, config }: View, run: Run, green: Release): Next {
  if (green.role === "standby" || seen.facts.has(`sealed ${green.id}`)) return null;
  const proofs = [proofFor(config, state, green), run.options.promote ? withRole(state, "live")?.proof : null];
  return proofs.some((proof) => needsSealing(proof ?? null)) ? { kind: "seal", release: green } : null;
}

function bringUp({ seen }: View, run: Run, release: Release, layer: Layer): Next {
  if (layer.scope === "ref") return null;
  if (layer.scope === "shared") {
    const key = `${release.id}/${layer.name}`;
    if (run.command !== "deploy" || run.sharedReady.includes(key)) return null;
    return { kind: seen.facts.has(`same ${key}`) ? "gate" : "create", release, layer };
  }
  const status = release.stacks.find(({ name }) => name === layer.name)?.status;
  return status === "ready" ? null : { kind: status === "created" ? "gate" : "create", release, layer };
}
