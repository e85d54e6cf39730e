// Starts a service's app and its proxy. With a volume, that start is only a rehearsal on a scratch disk.
import type { Launch } from "../../contracts/remote.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { serviceOf } from "../machines/inputs.js";
import { blaming, changeOverSsh, onEach } from "../machines/ssh.js";
import type { Entry } from "../model/entries.js";
import { certain, label, withRole } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import type { ServiceRecord, State } from "../model/state.js";
import { newPaths, pathsFor, useChange, usesVolume } from "../model/volume.js";
import type { Progress } from "../world.js";
import { saveCertificates } from "./certificates.js";
import { digestsOf, pinsFor, serviceChange, withProxyPulled, type PullArgs } from "./install.js";

interface StartArgs extends PullArgs {
  /** If false, a release with a volume gets its containers and its proxy, and its app is not started yet. */
  rehearses: boolean;
}

export async function launchOf(context: StepContext, green: ServiceRelease, rehearses = false): Promise<Launch> {
  const spec = await serviceOf(context, green);
  const { digests, issuer } = green.service;
  const paths = pathsFor(context.state, green);
  const volume = paths.length > 0 ? { paths, rehearses, newPaths: newPaths(context.state, green) } : undefined;
  return { spec, images: pinsFor(spec, digests), version: certain(green.version, "version"), issuer, volume };
}

/** A release with a volume counts as "started" only once its app has been started on the data. */
function entriesFor(state: State, { release, rehearses }: StartArgs, found: Partial<ServiceRecord>): Entry[] {
  if (!usesVolume(state, release)) return [serviceChange(release, { stage: "started", ...found })];
  const [paths, hasServed] = [pathsFor(state, release), release.volume?.hasServed ?? false];
  const stage = rehearses ? "rehearsing" : "waiting";
  return [serviceChange(release, found), useChange(release, { stage, paths, hasServed })];
}

export async function startContainers(context: StepContext, args: StartArgs, progress: Progress): Promise<void> {
  const { release: green, deadlineMs, certificatesFrom, rehearses } = args;
  const launch = await launchOf(context, green, rehearses);
  const images = await withProxyPulled(context, args, launch, progress);
  await saveCertificates(context, certificatesFrom);
  const [first] = await onEach(green, (machine) =>
    changeOverSsh(context, green, machine, { limitMs: deadlineMs, progress }, (host, signal) =>
      context.world.remote.start(host, { ...launch, images }, signal),
    ),
  ).catch(blaming(green));
  for (const entry of entriesFor(context.state, args, { digests: digestsOf(launch.spec, images), ...first }))
    await context.record(entry);
}

export const startStep = defineStep<StartArgs, null>({
  name: "start",
  perform(context, args) {
    const { release, rehearses } = args;
    const title = rehearses ? `Rehearse ${label(release)} on an empty scratch disk` : `Start ${label(release)}`;
    return context.show("start", title, async (progress) => {
      await startContainers(context, args, progress);
      return [null];
    });
  },
  respond: () => [],
  describe({ release, rehearses }, { state }) {
    if (rehearses) return "Start its proxy, and rehearse the app on an empty scratch disk";
    return usesVolume(state, release) ? "Start its proxy" : "Start the app and its proxy";
  },
  predict(args, { state }) {
    const covered = withRole(state, "live")?.service?.covered ?? [];
    return { found: null, records: entriesFor(state, args, { covered }) };
  },
});
