// The order of the suites. Jest's own knows how long each takes only after a run, so on a fresh clone it leaves a long one
// for last, with the other workers idle.
import { statSync } from "node:fs";
import { ENGINE_SUITES, isAmong, LONG_SUITES } from "./suites.js";

/** The longest of their steps. The size of a file, which orders the rest, does not show that. */
const LONGEST = [
  "/test/real/(apps|hold|live|provider|spare|verdict|volume|workers)\\.real\\.ts$",
  "/test/(examples/kubernetes|platforms/cloud-balancers|simulation/every-point)\\.test\\.ts$",
];

const rank = ({ path }) => [ENGINE_SUITES, LONG_SUITES, LONGEST].findLastIndex((suites) => isAmong(suites, path));
const size = ({ path }) => statSync(path).size;

export default class LongFirst {
  sort(suites) {
    return suites.toSorted((a, b) => rank(b) - rank(a) || size(b) - size(a));
  }

  cacheResults() {}
}
