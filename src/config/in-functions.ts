// Which functions of a config hold the placeholder of an unset secret. A function cannot be looked into at run time, so the
// config's source is read as jiti compiles it, and each function that the value of `secret()` can get into is marked.
import type * as Babel from "@babel/core";
import { holders, unsetIn, type Unset } from "../system/placeholders.js";
import { isFields } from "./fields.js";
import { destinationsOf, type Destination } from "./follow-value.js";

/** The module from which the compiled config imports the functions that mark. */
const MARKS = "cutover:marks";

/** What one call of `secret()` in the source gave each time that it ran: its unset secret, or undefined if that had a value. */
type Results = (Unset | undefined)[];

/** A place in the source that the compiled config reports to us: a call of `secret()`, or where its value gets to. */
type Place = { path: Babel.NodePath; results: Results } & Partial<Destination>;

export class InFunctions {
  /** The functions that may or may not hold an unset secret, such as those that a helper has made from one. */
  readonly suspects = new Map<unknown, Unset>();
  /** For each line with a call of `secret()`, whether its value could be followed all the way. */
  private readonly followed = new Map<string, boolean>();
  private readonly places: Place[] = [];
  private readonly marks: { marked: object; original: object; results: Results; isCertain: boolean }[] = [];

  /** `sites` are the lines of the calls that had no value when the file was first evaluated. */
  constructor(
    private readonly file: string,
    private readonly source: string,
    private readonly sites: string[],
  ) {}

  /** False for a call in another file, or one whose value is, say, stored in `process.env`. Any function may hold those. */
  wasFollowed({ site }: Unset): boolean {
    return this.followed.get(site) === true;
  }

  /** For jiti's `virtualModules`. */
  readonly modules = { [MARKS]: { at: (index: number, value: unknown): unknown => this.reached(index, value) } };

  /** A Babel plugin that has the config pass the value at each place through `at`. */
  readonly plugin = ({ types }: typeof Babel): Babel.PluginObj => ({
    visitor: {
      Program: (program, { file }) => {
        // jiti also compiles the files that the config imports, and does not tell Babel their names.
        if (file.code !== this.source) return;
        this.findPlaces(program);
        const module = program.scope.generateUidIdentifier("marks");
        for (const [index, { path }] of this.places.entries()) {
          const callee = types.memberExpression(types.cloneNode(module), types.identifier("at"));
          report(types, path, (value) => types.callExpression(callee, [types.numericLiteral(index), value]));
        }
        const specifiers = [types.importNamespaceSpecifier(module)];
        program.unshiftContainer("body", types.importDeclaration(specifiers, types.stringLiteral(MARKS)));
      },
    },
  });

  /** To be called when the config has been evaluated, since a function may be made before the secret that it names. */
  settle(): void {
    for (const { marked, results, isCertain } of this.marks) {
      const unset = results.find((one) => one !== undefined);
      // If the call also gave secrets that are set, as in a helper that reads any variable, the function may have one of those.
      if (unset) (isCertain && !results.includes(undefined) ? holders : this.suspects).set(marked, unset);
    }
    for (const { marked, original } of this.marks) {
      for (const known of [holders, this.suspects]) {
        const unset = known.get(original);
        if (unset) known.set(marked, unset);
      }
    }
  }

  private findPlaces(program: Babel.NodePath): void {
    program.traverse({
      CallExpression: (path) => {
        const site = `${this.file}:${path.node.loc?.start.line ?? 0}`;
        if (!this.sites.includes(site) || !path.get("callee").referencesImport("cutover", "secret")) return;
        const { destinations, isComplete } = destinationsOf(path);
        this.followed.set(site, isComplete && this.followed.get(site) !== false);
        const results: Results = [];
        this.places.push({ path, results }, ...destinations.map((destination) => ({ ...destination, results })));
      },
    });
  }

  /** Returns the value, or a copy of it. */
  private reached(index: number, value: unknown): unknown {
    const { results: all = [], isCertain, isFromSameCall } = this.places[index] ?? {};
    if (isCertain === undefined) {
      all.push(unsetIn(value)[0]);
      return value;
    }
    const results = isFromSameCall ? all.slice(-1) : all;
    return mapFunctions(value, (original, mayBeCopied) => {
      // What a helper returns may also stand in another environment, so a copy of it is marked.
      const marked = mayBeCopied && !isCertain ? new Proxy(original, {}) : original;
      this.marks.push({ marked, original, results, isCertain });
      return marked;
    });
  }
}

/** Changes the source so that the value of an expression, a function or a method goes through `wrap`. */
function report(
  types: typeof Babel.types,
  path: Babel.NodePath,
  wrap: (value: Babel.types.Expression) => Babel.types.Expression,
): void {
  const { node } = path;
  if (types.isExpression(node)) {
    path.replaceWith(wrap(node));
  } else if (types.isFunctionDeclaration(node) && node.id) {
    path.insertAfter(types.expressionStatement(wrap(types.cloneNode(node.id))));
  } else if (types.isObjectMethod(node) && node.kind === "method") {
    const method = types.functionExpression(null, node.params, node.body, node.generator, node.async);
    path.replaceWith(types.objectProperty(node.key, wrap(method), node.computed));
  } else if (path.isObjectProperty()) {
    // It was a method, and has been changed for another secret already.
    report(types, path.get("value"), wrap);
  }
}

/** An instance of a class is not copied, since the copy would lose its methods. Only its own functions are visited. */
function mapFunctions(value: unknown, change: (original: object, mayBeCopied: boolean) => object): unknown {
  if (typeof value === "function") return change(value, true);
  if (Array.isArray(value)) return value.map((item) => mapFunctions(item, change));
  if (!isFields(value)) return value;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === null || Object.getPrototypeOf(prototype) === null)
    return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, mapFunctions(part, change)]));
  for (const part of Object.values(value)) if (typeof part === "function") change(part, false);
  return value;
}
