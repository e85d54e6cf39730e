// The machine's side of the volume. scripts/python/volume_state.py says how a container is kept from starting without it.
import { PassThrough } from "node:stream";
import * as z from "zod";
import type { JsonObject } from "../contracts/json.js";
import type { Host, Launch } from "../contracts/remote.js";
import type { VolumeCalls } from "../contracts/volume.js";
import { cutShort } from "./cut-short.js";
import { pinned } from "./images.js";
import { RELAY_UPSTREAM, UPSTREAMS } from "./proxy-config.js";
import type { Runner } from "./runner.js";
import { pythonProgram, script } from "./script.js";
import RECEIVE_FILES from "./scripts/receive-files.sh" with { type: "text" };
import SEND_FILES from "./scripts/send-files.sh" with { type: "text" };
import VOLUME from "./scripts/volume.sh" with { type: "text" };
import type { Ssh } from "./ssh.js";

/** Both clouds count a volume's size in GiB. */
const GIBIBYTE = 2 ** 30;

function scriptFor(action: string, order: JsonObject = {}): string {
  return script(VOLUME, { action }, JSON.stringify({ ...order, appAddress: UPSTREAMS.plain }));
}

/** Adds what a volume needs to the script that starts a release. */
export function withVolume({ spec, images, volume }: Launch, start: string): string {
  if (!volume) return start;
  const order = { ...volume, image: pinned(spec.image, images), bootProgram: pythonProgram("volume_boot") };
  return scriptFor("prepare", order) + start + (volume.rehearses ? "" : scriptFor("drop-scratch"));
}

export function volumeCalls(runner: Runner, ssh: Pick<Ssh, "relay">): VolumeCalls {
  async function change(host: Host, what: string, text: string, signal: AbortSignal): Promise<void> {
    await runner.change(host, what, text, { signal });
  }

  return {
    async letGo(host, signal) {
      const output = await runner.change(host, "letting go of the volume", scriptFor("let-go"), { signal });
      return cutShort.parse(JSON.parse(output));
    },

    async whyNotReady(host, signal) {
      const output = await runner.output(host, "looking at the containers", scriptFor("why-not-ready"), { signal });
      return z.string().nullable().parse(JSON.parse(output));
    },

    async carryOver(from, to, paths, signal) {
      const files = new PassThrough();
      const unwanted = new AbortController();
      // The stream ends only once the sender's result is known, so the first failure is always the cause of the other.
      const sending = runner.output(
        from,
        "reading the files to carry over",
        script(SEND_FILES, {}, JSON.stringify(paths)),
        {
          signal: AbortSignal.any([signal, unwanted.signal]),
          sink: files,
        },
      );
      const receiving = runner.change(to, "carrying the files over", script(RECEIVE_FILES), { signal, source: files });
      try {
        await Promise.all([sending, receiving]);
      } finally {
        unwanted.abort();
        files.end();
        await Promise.allSettled([sending, receiving]);
      }
    },

    async relayVisitors(from, to, signal) {
      await ssh.relay({ host: from, address: RELAY_UPSTREAM }, { host: to, address: UPSTREAMS.plain }, signal);
      await change(from, "relaying visitors", scriptFor("relay"), signal);
    },

    mountVolume: (host, order, signal) =>
      change(host, "mounting the volume", scriptFor("mount", { ...order, release: host.release }), signal),
    growFileSystem: (host, sizeGb, signal) =>
      change(host, "growing the volume", scriptFor("grow", { bytes: sizeGb * GIBIBYTE }), signal),
    startApp: (host, signal) => change(host, "starting the app", scriptFor("start-app"), signal),
    admitVisitors: (host, signal) => change(host, "admitting visitors", scriptFor("admit"), signal),
    turnVisitorsAway: (host, signal) => change(host, "turning visitors away", scriptFor("turn-away"), signal),

    async flush(host, signal) {
      await runner.output(host, "flushing the volume", scriptFor("flush"), { signal });
    },
  };
}
