// What the commands may use of the rollout, beside the model.
export { examineProduction, troubleInside, troubleWith, troubleWithRequests, type Findings } from "./health/canary.js";
export { workerTrouble } from "./health/inspection.js";
export { probeProven, probeStandby, type Verdict } from "./health/probe.js";
export { outageOf } from "./health/production.js";
export { tryQueries } from "./health/requests/judge.js";
export { troubleUnderTraffic, wasNoBetter } from "./health/requests/recent.js";
export { withDeadlines } from "./loop/deadlines.js";
export { strand } from "./loop/decision/failure.js";
export {
  chooseStandby,
  chooseTarget,
  isInPlay,
  isOnWayBack,
  isSameAsLive,
  nothingToRollBackTo,
  openingFor,
  refusal,
  remainingRequest,
  type Opening,
  type RollbackRequest,
  type Target,
} from "./loop/decision/rollback.js";
export { newestFailure, reasonInFull } from "./loop/diagnostics.js";
export { Forecast, type Foreseen } from "./loop/forecast.js";
export { withLease, type Owner } from "./loop/owner.js";
export { isStoreFault } from "./loop/session.js";
export type { Conclusion } from "./loop/step.js";
export { probeAdoptee } from "./machines/adopted.js";
export { createStep } from "./machines/create.js";
export { warnOfOpenDoors } from "./machines/doors.js";
export { assertProjects, machineInputs, ownInputsOf, planLayer, planMachine, type Subject } from "./machines/inputs.js";
export { findDeath, findLoss } from "./machines/locate.js";
export { assertNoVariableLost } from "./machines/lost-variables.js";
export { assertHonoured, checkPlatform } from "./machines/preflight.js";
export { reportRelease } from "./machines/report.js";
export { dueReleases } from "./machines/retire.js";
export { blame, hostOf, learnSecrets } from "./machines/ssh.js";
export { findStrays } from "./machines/strays.js";
export { saveCertificates } from "./service/certificates.js";
export { assertNoData } from "./service/data.js";
export { warnOfAdopted, warnOfHalfRunMigration } from "./service/warnings.js";
export { addressCall, addressStep } from "./traffic/address.js";
export { Holds } from "./traffic/hold/holds.js";
export { observeRouting, requireRouting } from "./traffic/routing.js";
export { newReader, upOperation, withLimits, type Reader, type World } from "./world.js";
