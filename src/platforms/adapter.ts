// Makes a Compute and a Router of a `Platform`, which is both in one object. `custom` is written that way.
import type { Platform, PlatformParts } from "../contracts/platform.js";
import { heldBy, locateEach, ONE_MACHINE_AT_A_TIME } from "./common.js";

/** Each method is bound, since a `Platform` may be an instance of a class. */
export function splitPlatform(platform: Platform): PlatformParts {
  const holder = platform.holder?.bind(platform);
  const locate = platform.locate?.bind(platform);
  return {
    identity: platform.identity,
    compute: {
      inputsAreComplete: platform.inputsAreComplete,
      keepsOwnAddress: platform.keepsOwnAddress,
      machineInputs: platform.machineInputs.bind(platform),
      doubts: platform.doubts?.bind(platform),
      releaseProgram: platform.releaseProgram.bind(platform),
      locate: locate && ((ids, address, signal) => locateEach(ids, (id) => locate(id, address, signal))),
      logs: platform.logs?.bind(platform),
      findMachines: platform.findMachines?.bind(platform),
      removeMachine: platform.removeMachine?.bind(platform),
      removeRemains: platform.removeRemains?.bind(platform),
    },
    router: {
      can: ONE_MACHINE_AT_A_TIME,
      routesByUp: platform.movesByUp,
      readLagMs: platform.readLagMs,
      lateMoveMs: platform.lateMoveMs,
      preflight: platform.preflight.bind(platform),
      addressProgram: platform.addressProgram.bind(platform),
      route: ({ targets: [pool], ...place }, signal) => platform.move({ ...place, to: pool.machines[0], pool }, signal),
      read: holder && (async (address, signal) => heldBy(await holder(address, signal))),
      wasBusy: platform.wasBusy?.bind(platform),
      findAddress: platform.findAddress?.bind(platform),
      idleAddresses: platform.idleAddresses?.bind(platform),
      removeAddress: platform.removeAddress?.bind(platform),
    },
  };
}
