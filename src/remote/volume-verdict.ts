// What an inspection shows of the volume on a machine.
import { excerpt } from "../system/printable.js";
import type { Inspection } from "./inspection.js";
import type { Fault } from "./logs.js";
import { LONGEST_MESSAGE, VOLUME_FULL } from "./volume-faults.js";

/** The volume's part in a verdict. With `excusesApp`, the app and its workers are not expected to run. */
export interface VolumeVerdict {
  fault?: Fault;
  doing?: string;
  excusesApp?: boolean;
}

export function volumeVerdict({ volume, containers }: Inspection, fullKibibytes: number): VolumeVerdict {
  const outside = { code: "volume-failed", isOutside: true, log: { kind: "unit", name: "cutover-volume" } } as const;
  switch (volume?.state) {
    case undefined:
    case "rehearsing":
      return {};
    case "mounted": {
      const log = { kind: "container", name: "cutover-app" } as const;
      if (volume.freeKibibytes < fullKibibytes) return { fault: { ...VOLUME_FULL, isOutside: true, log } };
      const isStopped = containers.some(({ Name, RestartPolicy }) => Name === log.name && RestartPolicy === "no");
      return isStopped ? { doing: "the app has not been started on the volume yet", excusesApp: true } : {};
    }
    case "read-only": {
      const message =
        "the volume has become read-only, as it does after an error of the disk, so the app's writes fail";
      const hint = "Run `cutover restart`, which checks the file system and mounts it again on a new machine.";
      return { fault: { ...outside, message, hint, log: { kind: "container", name: "cutover-app" } } };
    }
    case "let-go":
      return { doing: "the app is stopped, because its machine does not have the volume", excusesApp: true };
    case "returning":
      return { doing: "the machine has rebooted, and is mounting the volume", excusesApp: true };
    case "missing": {
      const why = volume.trouble && `: ${excerpt(volume.trouble, LONGEST_MESSAGE)}`;
      const message = `the app cannot start, because the volume is not mounted on its machine${why}`;
      return { fault: { ...outside, message, hint: "`cutover status` says which machine has the volume." } };
    }
    case "scratch-gone": {
      const message = "the app cannot start, because its machine has rebooted and lost the rehearsal's scratch disk";
      return { fault: { ...outside, message, hint: "Run the same command again, which builds a new machine." } };
    }
  }
}
