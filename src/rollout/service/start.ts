// Starts a service's app and its proxy.
import type { Launch } from "../../contracts/remote.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { serviceOf } from "../machines/inputs.js";
import { blaming, changeOverSsh, onEach } from "../machines/ssh.js";
import { certain, label, withRole } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import { saveCertificates } from "./certificates.js";
import { digestsOf, pinsFor, serviceChange, withProxyPulled, type PullArgs } from "./install.js";

export async function launchOf(context: StepContext, green: ServiceRelease): Promise<Launch> {
  const spec = await serviceOf(context, green);
  const { digests, issuer } = green.service;
  return { spec, images: pinsFor(spec, digests), version: certain(green.version, "version"), issuer };
}

export const startStep = defineStep<PullArgs, null>({
  name: "start",
  perform: (context, args) =>
    context.show("start", `Start ${label(args.release)}`, async (progress) => {
      const { release: green, deadlineMs, certificatesFrom } = args;
      const launch = await launchOf(context, green);
      const images = await withProxyPulled(context, args, launch, progress);
      await saveCertificates(context, certificatesFrom);
      const [first] = await onEach(green, (machine) =>
        changeOverSsh(context, green, machine, { limitMs: deadlineMs, progress }, (host, signal) =>
          context.world.remote.start(host, { ...launch, images }, signal),
        ),
      ).catch(blaming(green));
      await context.record(
        serviceChange(green, { stage: "started", digests: digestsOf(launch.spec, images), ...first }),
      );
      return [null];
    }),
  respond: () => [],
  describe: () => "Start the app and its proxy",
  predict({ release }, { state }) {
    const covered = withRole(state, "live")?.service?.covered ?? [];
    return { found: null, records: [serviceChange(release, { stage: "started", covered })] };
  },
});
