import type { Action } from "../decision/step.js";
import { bringUpAddress, destroyAddress, lookForAddresses } from "./address.js";
import { lookForAdopted } from "./adoptee.js";
import { check, findWayBack, recheck, sealChecks } from "./check.js";
import { awaitHolder, confirm, watch } from "./confirm.js";
import type { StepContext } from "./context.js";
import { destroy, lookInto, wait } from "./destroy.js";
import { gate } from "./gate.js";
import { runHook } from "./hook.js";
import { move } from "./move.js";
import { preflight } from "./preflight.js";
import { compare, create, verifyLive } from "./stacks.js";
import { sweep } from "./sweep.js";

/** Every step is safe to repeat. */
export function perform(
  context: StepContext,
  action: Exclude<Action, { kind: "record" | "finish" | "give-up" }>,
): Promise<void> {
  switch (action.kind) {
    case "preflight":
      return preflight(context);
    case "address":
      return bringUpAddress(context);
    case "compare":
      return compare(context, action.release, action.layer);
    case "verify-live":
      return verifyLive(context, action.release);
    case "create":
      return create(context, action.release, action.layer);
    case "gate":
      return gate(context, action.release, action.layer);
    case "hook":
      return runHook(context, action);
    case "check":
      return check(context, action.release);
    case "recheck":
      return recheck(context, action.release);
    case "move":
      return move(context, action.release);
    case "confirm":
      return confirm(context, action.release);
    case "watch":
      return watch(context, action.release);
    case "find-way-back":
      return findWayBack(context, action.release);
    case "seal":
      return sealChecks(context, action.release);
    case "await-holder":
      return awaitHolder(context, action.release);
    case "look-into":
      return lookInto(context, action.release);
    case "look-for-adopted":
      return lookForAdopted(context, action.release);
    case "wait":
      return wait(context, action);
    case "destroy":
      return destroy(context, action.release, action.stack);
    case "sweep":
      return sweep(context, action.when);
    case "look-for-addresses":
      return lookForAddresses(context);
    case "destroy-address":
      return destroyAddress(context);
  }
}
