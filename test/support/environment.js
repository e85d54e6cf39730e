// Jest's environment for Node, in which the language's own globals are quick to reach.
import { runInContext } from "node:vm";
import { TestEnvironment } from "jest-environment-node";

/** No test can replace these. So `Date` and the timers, which fake timers replace, are not among them. */
const BUILT_INS = "Array, Boolean, Error, JSON, Map, Math, Number, Object, Promise, Reflect, Set, String, Symbol";

export default class Environment extends TestEnvironment {
  constructor(config, context) {
    super(config, context);
    // In the sandbox, each read of a global calls into Node, which a constant of the same name does not.
    runInContext(`const { ${BUILT_INS} } = globalThis;`, this.getVmContext());
  }
}
