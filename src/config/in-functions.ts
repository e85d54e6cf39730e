// Which functions of a config hold the placeholder of an unset secret. A function cannot be looked into, so the config is
// evaluated a second time, in a form in which each function lists the variables that it names. Their values are searched.
import { inspect } from "node:util";
import { holders, PLACEHOLDER, placeholderOf, unsetIn, type Evaluation, type Unset } from "../system/placeholders.js";
import { isPlain, mapLeaves } from "./fields.js";
import { ANYWHERE } from "./list-variables.js";

/** A function that reads a variable, and then one for the name of each property that the code reads of it. */
type Variable = [read: () => unknown, ...keys: (() => string)[]];

const IN_FULL = { depth: 1, maxArrayLength: null, maxStringLength: null };

const isObject = (value: unknown): value is Record<string, unknown> => Object(value) === value;

/** Runs no getter, since a package may load a whole module in one. */
function valuesOf(object: object): unknown[] {
  return Object.keys(object).map((name): unknown => Object.getOwnPropertyDescriptor(object, name)?.value);
}

/** The value, and all that is in its lists and plain objects. */
function contentsOf(value: unknown): Set<unknown> {
  const parts = new Set([value]);
  for (const part of parts) if (isPlain(part)) for (const inner of valuesOf(part)) parts.add(inner);
  return parts;
}

function textOf(parts: Set<unknown>): string {
  // `inspect` shows what a URL, a Map or a Buffer holds.
  const instances = [...parts].filter((part) => typeof part === "object" && !isPlain(part));
  const texts = [...parts].filter((part) => typeof part === "string");
  return [...texts, ...instances.map((part) => inspect(part, IN_FULL))].join("\n");
}

/** What is given the values of a call or an assignment: `a.b` in `a.b(c)`, whose receiver is `a`. */
interface Taker {
  variables?: Variable[];
  callee?: Variable;
  receiver?: unknown;
}

/** The secrets that a function cannot be shown to be free of. */
export interface Doubts {
  possible: Unset[];
  /** Those of them that went to a module which it uses too, or that it may get by `eval` or `import()`. */
  likely: Unset[];
}

/** A module is a symbol among the parts of a value, by which it is no text to be searched. */
const placeOf = (name: string): symbol => Symbol.for(`cutover.module:${name}`);

/** Stands for code that is reached without a variable. */
const UNSEEN = (): void => {};

/** A shorter text may be in a variable by chance. */
const SHORTEST_DERIVED = 8;

export class InFunctions {
  private readonly variables = new Map<unknown, Variable[]>();
  /** The functions whose calls report by themselves. */
  private readonly compiled = new Set<unknown>();
  /** The secrets that were given to code which cannot be looked into, each with the modules of that code. */
  private readonly escaped = new Map<Unset, unknown[]>();
  /** The texts that were computed from a placeholder and do not show it, such as a hash. */
  private readonly derived = new Map<string, Unset>();
  /** By each function of the first evaluation. */
  readonly doubts = new Map<unknown, Doubts>();

  /** `evaluation` is the second one. */
  constructor(private readonly evaluation: Evaluation) {}

  /** What the code that list-variables.ts has changed reports to. */
  readonly notes = {
    count: (): number => this.evaluation.calls.size,
    source: placeOf,
    reach: (name: string): unknown => [placeOf(name), UNSEEN],
    names: (code: { prototype?: { run?: unknown } }, variables: Variable[]): unknown => {
      const members = [code, code.prototype ?? {}].flatMap((one) =>
        Object.values(Object.getOwnPropertyDescriptors(one)),
      );
      const methods = members.map(({ value }): unknown => value).filter((one) => typeof one === "function");
      for (const one of [code, ...methods]) this.compiled.add(one);
      for (const one of new Set([code, code.prototype?.run ?? code])) this.add(one, variables);
      return code;
    },
    /** An instance of a class, or a function that a package has made, is taken to keep all that the call was given. */
    made: (countBefore: number, result: unknown, named: Variable[], taker: Taker): unknown => {
      const placeholders = [...this.evaluation.calls].slice(countBefore).map(placeholderOf);
      const variables: Variable[] = [[() => placeholders], ...named];
      if (taker.variables && !(taker.callee && this.compiled.has(this.read(taker.callee))))
        this.noteHandover(variables, Array.isArray(taker.receiver) ? [] : taker.variables, result);
      if (placeholders.length + named.length === 0) return result;
      const unknown = [...contentsOf(result)].filter((part) => typeof part === "function" && !this.variables.has(part));
      const given = contentsOf(unknown.length > 0 && this.readAll(named));
      const instances = [result, taker.receiver].filter(
        (one) => typeof one === "object" && one !== null && !isPlain(one),
      );
      for (const closed of [...unknown.filter((part) => !given.has(part)), ...instances]) this.add(closed, variables);
      return result;
    },
  };

  /** The unset secrets in a value of the second evaluation, and in all that its functions name. */
  unsetIn(value: unknown): Unset[] {
    return this.unsetInText(textOf(this.reachOf(value)));
  }

  /**
   * Compares a value of the first evaluation with its twin at the same key of the second. Adds its functions to `holders`
   * and `doubts`, and returns it with a placeholder for each text that was computed from one. `outside` are the secrets
   * of files that were not compiled. Throws if a function has no twin.
   */
  mark(first: unknown, twin: unknown, outside: Unset[]): unknown {
    return mapLeaves(first, (leaf, keys) => {
      const other = keys.reduce((part, key) => isObject(part) && part[key], twin);
      if (typeof leaf === "string" && typeof other === "string" && leaf !== other && unsetIn(leaf).length === 0) {
        const [unset] = this.unsetInText(other, 1);
        return unset ? placeholderOf(unset) : leaf;
      }
      if (typeof leaf !== "function") return leaf;
      if (typeof other !== "function") throw new Error("The two evaluations differ.");
      const parts = this.reachOf(other);
      const [unset] = this.unsetInText(textOf(parts));
      if (unset) holders.set(leaf, unset);
      if (this.hasUnseenCode(parts)) this.doubts.set(leaf, this.doubtsOf(parts, outside));
      return leaf;
    });
  }

  private doubtsOf(parts: Set<unknown>, outside: Unset[]): Doubts {
    const all = [...outside, ...this.evaluation.calls];
    if (parts.has(placeOf(ANYWHERE))) return { possible: all, likely: all };
    const escaped = [...this.escaped.keys()];
    const likely = escaped.filter((unset) => this.escaped.get(unset)?.some((place) => parts.has(place)));
    return { possible: [...outside, ...escaped], likely };
  }

  private add(value: unknown, variables: Variable[]): void {
    this.variables.set(value, [...(this.variables.get(value) ?? []), ...variables]);
  }

  private noteHandover(given: Variable[], taker: Variable[], result: unknown): void {
    const parts = this.reachOf(this.readAll(taker));
    const isUnseen = this.hasUnseenCode(parts);
    const places = [...parts].filter((part) => typeof part === "symbol");
    if (!isUnseen && typeof result !== "string") return;
    const text = textOf(this.reachOf(this.readAll(given)));
    const isNew =
      typeof result === "string" && !text.replace(PLACEHOLDER, "").includes(result) && unsetIn(result).length === 0;
    for (const unset of this.unsetInText(text)) {
      if (isUnseen) this.escaped.set(unset, [...(this.escaped.get(unset) ?? []), ...places]);
      if (isNew) this.derived.set(result, unset);
    }
  }

  /** The value, all that is in it, and all that its functions name. */
  private reachOf(value: unknown): Set<unknown> {
    const parts = new Set([value]);
    for (const part of parts) {
      for (const inner of this.readAll(this.variables.get(part) ?? [])) parts.add(inner);
      if (isObject(part) && !ArrayBuffer.isView(part)) for (const inner of valuesOf(part)) parts.add(inner);
    }
    return parts;
  }

  /** Whether a part comes from a package, or from a file that Node has loaded as it is. */
  private hasUnseenCode(parts: Set<unknown>): boolean {
    return [...parts].some((part) => isObject(part) && !isPlain(part) && !this.variables.has(part));
  }

  private unsetInText(text: string, shortest = SHORTEST_DERIVED): Unset[] {
    const derived = [...this.derived].filter(([one]) => one.length >= shortest && text.includes(one));
    return [...unsetIn(text), ...derived.map(([, unset]) => unset)];
  }

  private readAll(variables: Variable[]): unknown[] {
    return variables.map((variable) => this.read(variable));
  }

  private read([read, ...keys]: Variable): unknown {
    const step = (value: unknown, key: () => string): unknown => {
      if (!isObject(value)) return value;
      // A part of an instance, such as a method, may use whatever the instance keeps. A plain value does not.
      return this.variables.has(value) && isObject(value[key()]) ? value : value[key()];
    };
    try {
      return keys.reduce(step, read());
    } catch {
      // The variable was never given a value, or a getter threw. The function would get nothing from it either.
      return undefined;
    }
  }
}
