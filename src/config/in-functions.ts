// Which functions of a config hold the placeholder of an unset secret. A function cannot be looked into at run time, so the
// config's source is read as jiti compiles it, and each function that the value of `secret()` can get into is marked.
import type * as Babel from "@babel/core";
import { holders, unsetIn, type Unset } from "../system/placeholders.js";
import { isFields } from "./fields.js";
import { destinationsOf } from "./follow-value.js";

/** The module from which the compiled config imports the functions that mark. */
const MARKS = "cutover:marks";

interface Mark {
  /** The number of a call of `secret()` in the source. */
  call: number;
  isCertain: boolean;
}

export class InFunctions {
  /** The functions that a helper has made from an unset secret, and that may or may not hold it. */
  readonly suspects = new Map<unknown, Unset>();
  /** For each line with a call of `secret()`, whether its value could be followed all the way. */
  private readonly followed = new Map<string, boolean>();
  private readonly unsetByCall = new Map<number, Unset>();
  private readonly marks = new Map<object, Mark[]>();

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

  /** For jiti's `virtualModules`. Each function returns the value that it is given, or a copy. */
  readonly modules = {
    [MARKS]: {
      origin: (call: number, value: string): string => {
        for (const unset of unsetIn(value)) this.unsetByCall.set(call, unset);
        return value;
      },
      holds: (call: number, holder: object): object => this.mark(holder, holder, { call, isCertain: true }),
      mayHold: (call: number, value: unknown): unknown =>
        // The same function may also stand in another environment, so a copy of it is marked.
        mapFunctions(value, (original) => this.mark(new Proxy(original, {}), original, { call, isCertain: false })),
    },
  };

  /** A Babel plugin that puts calls of those functions into the config. */
  readonly plugin = ({ types }: typeof Babel): Babel.PluginObj => ({
    visitor: {
      Program: (program, { file }) => {
        // jiti also compiles the files that the config imports, and does not tell Babel their names.
        if (file.code !== this.source) return;
        const module = program.scope.generateUidIdentifier("marks");
        for (const { path, name, call } of this.placesToMark(program)) {
          const callee = types.memberExpression(types.cloneNode(module), types.identifier(name));
          const around = (value: Babel.types.Expression): Babel.types.Expression =>
            types.callExpression(callee, [types.numericLiteral(call), value]);
          if (path.isExpression()) path.replaceWith(around(path.node));
          else if (path.isFunctionDeclaration() && path.node.id)
            path.insertAfter(types.expressionStatement(around(types.cloneNode(path.node.id))));
        }
        const specifiers = [types.importNamespaceSpecifier(module)];
        program.unshiftContainer("body", types.importDeclaration(specifiers, types.stringLiteral(MARKS)));
      },
    },
  });

  /** To be called when the config has been evaluated, since a function may be made before the secret that it names. */
  settle(): void {
    for (const [marked, marks] of this.marks) {
      for (const { call, isCertain } of marks) {
        const unset = this.unsetByCall.get(call);
        if (unset) (isCertain ? holders : this.suspects).set(marked, unset);
      }
    }
  }

  private placesToMark(program: Babel.NodePath): { path: Babel.NodePath; name: string; call: number }[] {
    const calls: Babel.NodePath[] = [];
    program.traverse({
      CallExpression(path) {
        if (path.get("callee").referencesImport("cutover", "secret")) calls.push(path);
      },
    });
    return calls.flatMap((path, call) => {
      const site = `${this.file}:${path.node.loc?.start.line ?? 0}`;
      if (!this.sites.includes(site)) return [];
      const destinations = destinationsOf(path);
      this.followed.set(site, destinations !== null && this.followed.get(site) !== false);
      const marked = (destinations ?? []).map((one) => ({ ...one, name: one.isCertain ? "holds" : "mayHold", call }));
      return [{ path, name: "origin", call }, ...marked];
    });
  }

  private mark(marked: object, original: object, mark: Mark): object {
    this.marks.set(marked, [...(this.marks.get(original) ?? []), mark]);
    return marked;
  }
}

function mapFunctions(value: unknown, change: (original: object) => object): unknown {
  if (typeof value === "function") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapFunctions(item, change));
  if (!isFields(value)) return value;
  // An instance of a class is left as it is, since a copy would lose its methods.
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, mapFunctions(part, change)]));
}
