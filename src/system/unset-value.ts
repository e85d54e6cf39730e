// What `secret()` returns for a secret that has no value. It is an object, so that it can tell when it is used.
// While the config is evaluated it turns into its placeholder. Later it throws, so a function that has kept it sends nothing.
import { currentEvaluation, placeholderOf, unsetValues, type Evaluation, type Unset } from "./placeholders.js";
import { unsetSecretError } from "./unset-secrets.js";

type Callee = (...args: never[]) => unknown;

/** The place in the user's code from which `callee` has just been called. */
function siteOfCall(callee: Callee): string {
  const trace = { stack: "" };
  Error.captureStackTrace(trace, callee);
  return /^\s+at (?:[^(\n]*\()?(?:file:\/\/)?(\/.*:\d+):\d+\)?$/m.exec(trace.stack)?.[1] ?? "an unknown line";
}

function objectFor(unset: Unset): object {
  const text = placeholderOf(unset);

  function refuse(): never {
    throw unsetSecretError(`The config at ${unset.site}`);
  }

  /** Gives the placeholder's own methods and length. */
  function get(_target: object, key: string | symbol): unknown {
    if (key === Symbol.toStringTag) return "UnsetSecret";
    const evaluation = currentEvaluation() ?? refuse();
    const member: unknown = Reflect.get(String.prototype, key === "toJSON" ? "toString" : key);
    if (member === undefined) return undefined;
    // The call was made in an earlier evaluation, if the object comes from a module that Node has cached.
    evaluation.calls.add(unset);
    unset.textSites.push(siteOfCall(get));
    return typeof member === "function" ? member.bind(text) : Reflect.get(Object(text), key);
  }

  const value = new Proxy({}, { get, ownKeys: refuse });
  unsetValues.set(value, unset);
  return value;
}

/** For the present call of `callee`. */
export function newUnsetValue(evaluation: Evaluation, callee: Callee): string {
  const site = siteOfCall(callee);
  const unset = { site, textSites: evaluation.needsText ? [site] : [] };
  evaluation.calls.add(unset);
  return evaluation.needsText ? placeholderOf(unset) : (objectFor(unset) as unknown as string);
}
