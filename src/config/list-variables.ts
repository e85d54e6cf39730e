// A Babel plugin that has each function of a config report the outer variables that it names. `() => send(keys.chat)`
// becomes `notes.names(() => send(keys.chat), [[() => send], [() => keys, () => "chat"]])`. in-functions.ts takes the reports.
import { isBuiltin } from "node:module";
import { parse } from "node:path";
import type * as Babel from "@babel/core";

/** The module from which the compiled files import what takes the reports. */
export const NOTES_MODULE = "cutover:notes";

/** Where `eval` and an `import()` of one of the user's files may get to. */
export const ANYWHERE = "*";

type Expression = Babel.types.Expression;

/** As they are before a config has added to them. */
const GLOBALS = new Set(Object.getOwnPropertyNames(globalThis));

/** The argument of `import(…)` or `require(…)`: its text, or "." if it is computed. Null for all other code. */
function moduleLoadedBy(node: Babel.Node | null | undefined): string | null {
  if (node?.type !== "CallExpression") return null;
  const [{ callee }, [name]] = [node, node.arguments];
  if (callee.type !== "Import" && !(callee.type === "Identifier" && callee.name === "require")) return null;
  return name?.type === "StringLiteral" ? name.value : ".";
}

/** Node's modules and cutover keep nothing that they are given for another caller. */
const keepsNothing = (module: string | null): boolean => module !== null && (module === "cutover" || isBuiltin(module));

function moduleOf({ node, parent }: Babel.NodePath): string | null {
  if (parent.type === "ImportDeclaration") return parent.source.value;
  return node.type === "VariableDeclarator" ? moduleLoadedBy(node.init) : null;
}

/** The module that a variable is imported from, if any. */
function sourceOf(variable: Babel.NodePath): string[] {
  const binding = variable.isIdentifier() ? variable.scope.getBinding(variable.node.name) : undefined;
  return [binding && moduleOf(binding.path)].filter((module) => typeof module === "string");
}

/** The same for each file that imports the module, and for all the modules of a package. */
const nameOf = (module: string): string =>
  module.startsWith(".") ? parse(module).name : module.split("/", module.startsWith("@") ? 2 : 1).join("/");

/** Where the code gets without naming a variable: to a package, to the global object, or `ANYWHERE`. */
function unnamedReach(code: Babel.NodePath): string[] {
  const found: string[] = [];
  code.traverse({
    CallExpression({ node }) {
      const module = moduleLoadedBy(node);
      if (module !== null && !keepsNothing(module)) found.push(/^[./#]/.test(module) ? ANYWHERE : nameOf(module));
    },
    Identifier(name) {
      if (!(name as Babel.NodePath).isReferencedIdentifier() || name.scope.getBinding(name.node.name)) return;
      if (["eval", "Function"].includes(name.node.name) && isCalled(name)) found.push(ANYWHERE);
      if (["globalThis", "global"].includes(name.node.name)) found.push("globalThis");
    },
  });
  return found;
}

const isMember = (
  path: Babel.NodePath | null,
): path is Babel.NodePath<Babel.types.MemberExpression | Babel.types.OptionalMemberExpression> =>
  Boolean(path?.isMemberExpression() || path?.isOptionalMemberExpression());

function isCalled(path: Babel.NodePath): boolean {
  return path.parentPath?.isTSNonNullExpression()
    ? isCalled(path.parentPath)
    : path.key === "callee" || path.key === "tag";
}

/** Whether a name is declared outside the code. Of the globals, that is `globalThis.key` and TypeScript's namespaces. */
function isFromOutside(variable: Babel.NodePath<Babel.types.Identifier>, code: Babel.NodePath): boolean {
  const { name } = variable.node;
  const binding = variable.scope.getBinding(name);
  if (binding) return code.isDescendant(binding.scope.path) && !keepsNothing(moduleOf(binding.path));
  if (name === "globalThis") return isMember(variable.parentPath) && !isCalled(variable.parentPath);
  return !GLOBALS.has(name) && !isCalled(variable);
}

/** The variables, and `this`, that the code takes from outside itself. */
function outerVariables(code: Babel.NodePath): Babel.NodePath[] {
  const found: Babel.NodePath[] = [];
  code.traverse({
    TSType: (type) => type.skip(),
    Identifier(variable) {
      if ((variable as Babel.NodePath).isReferencedIdentifier() && isFromOutside(variable, code)) found.push(variable);
    },
    ThisExpression(self) {
      const owner = self.findParent((one) => one.isClass() || (one.isFunction() && !one.isArrowFunctionExpression()));
      if (owner && code.isDescendant(owner)) found.push(self);
    },
  });
  return found;
}

/** A property's name, or the constant that holds it. */
type Key = string | Babel.types.Identifier;

function keyOf(key: Babel.NodePath, isComputed: boolean, code: Babel.NodePath): Key | null {
  if (key.isStringLiteral()) return key.node.value;
  if (!key.isIdentifier()) return null;
  if (!isComputed) return key.node.name;
  return isFromOutside(key, code) && key.scope.getBinding(key.node.name)?.constant ? key.node : null;
}

/** What the code reads of a value: `[["a", "b"]]` in `keys.a.b`, and `[["a"], ["b"]]` in `const { a, b } = keys`. */
function partsRead(value: Babel.NodePath, code: Babel.NodePath): Key[][] {
  const parent = value.parentPath;
  const all = [[]];
  if (parent?.isTSNonNullExpression() || parent?.isTSAsExpression()) return partsRead(parent, code);
  if (isMember(parent) && value.key === "object") {
    // A method may use all of its object. A function of a module does not.
    const isModule = value.isIdentifier() && value.scope.getBinding(value.node.name)?.path.isImportNamespaceSpecifier();
    const key = keyOf(parent.get("property"), parent.node.computed, code);
    if (key === null || (isCalled(parent) && !isModule)) return all;
    return partsRead(parent, code).map((rest) => [key, ...rest]);
  }
  const pattern = parent?.isVariableDeclarator() ? parent.get("id") : null;
  if (!pattern?.isObjectPattern()) return all;
  return pattern.get("properties").map((one) => {
    const key = one.isObjectProperty() ? keyOf(one.get("key"), one.node.computed, code) : null;
    return key === null ? [] : [key];
  });
}

/** Whether the expression can hand a value to code that keeps it out of sight, such as a package or a setter. */
function handsOn(path: Babel.NodePath): boolean {
  if (path.isCallExpression()) return !path.get("callee").isSuper();
  // The rest of a chain such as `a?.b().c` must still be skipped where there is no `a`.
  if (path.isOptionalCallExpression()) return path.key !== "object" && path.key !== "callee";
  if (path.isAssignmentExpression()) return path.get("left").isMemberExpression();
  return path.isNewExpression() || path.isTaggedTemplateExpression() || path.isAwaitExpression();
}

/** The variable `a` in `a.b.c`. */
function rootOf(node: Babel.Node): Babel.types.Identifier | null {
  if (node.type === "MemberExpression") return rootOf(node.object);
  return node.type === "Identifier" ? node : null;
}

/** Whether it can be read once more with no effect, unlike `a[i++]`. */
const isPlainChain = (node: Babel.Node): boolean =>
  node.type === "MemberExpression" ? !node.computed && isPlainChain(node.object) : true;

export function listVariables({ types }: typeof Babel): Babel.PluginObj {
  const notes = (method: string, ...values: Expression[]): Expression =>
    types.callExpression(types.memberExpression(types.identifier("cutover$notes"), types.identifier(method)), values);

  // The copies have no position, so that every call of `secret()` stays on its line.
  const copy = (node: Babel.Node): Expression => types.cloneNode(node as Expression, true, true);

  const reader = (part: Babel.Node | string): Expression =>
    types.arrowFunctionExpression([], typeof part === "string" ? types.stringLiteral(part) : copy(part));

  const mark = (method: string, place: string): Expression =>
    types.arrayExpression([reader(notes(method, types.stringLiteral(place)))]);

  /** With `part`, only the variables in that part of the code. */
  const variablesOf = (code: Babel.NodePath, part = code): Expression =>
    types.arrayExpression([
      ...outerVariables(code)
        .filter((variable) => variable === part || variable.isDescendant(part))
        .flatMap((variable) => [
          ...partsRead(variable, code).map((keys) => types.arrayExpression([variable.node, ...keys].map(reader))),
          ...sourceOf(variable).map((module) => mark("source", nameOf(module))),
        ]),
      ...unnamedReach(part).map((place) => mark("reach", place)),
    ]);

  /** Who is given the values of a call or an assignment. It is a `Taker` of in-functions.ts. */
  function takerOf(path: Babel.NodePath): Expression {
    const key = ["callee", "tag", "left"].find((one) => one in path.node);
    if (key === undefined) return types.objectExpression([]);
    const target = path.get(key) as Babel.NodePath;
    const root = rootOf(target.node);
    const binding = root && path.scope.getBinding(root.name);
    // A package can read what is assigned to a global, or to an object that it exports.
    const shared =
      key === "left" && root && (binding ? moduleOf(binding.path) : GLOBALS.has(root.name) && "globalThis");
    const fields = {
      variables: shared ? types.arrayExpression([mark("reach", nameOf(shared))]) : variablesOf(path, target),
      ...(root &&
        key !== "left" &&
        isPlainChain(target.node) && { callee: types.arrayExpression([reader(target.node)]) }),
      ...(root && key !== "tag" && root !== target.node && { receiver: copy(root) }),
    };
    return types.objectExpression(
      Object.entries(fields).map(([name, value]) => types.objectProperty(types.identifier(name), value)),
    );
  }

  /** Returns the change that makes the code at `path` report, if it is code that can keep a value out of sight. */
  function changeFor(path: Babel.NodePath): (() => unknown) | null {
    const hasGetter =
      path.isObjectExpression() && path.node.properties.some((one) => "kind" in one && one.kind === "get");
    if (path.isExpression() && (path.isFunction() || path.isClass() || hasGetter)) {
      const variables = variablesOf(path);
      return () => path.replaceWith(notes("names", (path as Babel.NodePath<Expression>).node, variables));
    }
    if (path.isObjectMethod({ kind: "method" })) {
      const [{ key, params, body, generator, async, computed }, variables] = [path.node, variablesOf(path)];
      const method = types.functionExpression(null, params, body, generator, async);
      return () => path.replaceWith(types.objectProperty(key, notes("names", method, variables), computed));
    }
    if (path.isFunctionDeclaration() || path.isClassDeclaration()) {
      path.node.id ??= types.identifier("cutover$default");
      const report = types.expressionStatement(notes("names", copy(path.node.id), variablesOf(path)));
      // A function exists from the start of its block, and may be declared after the block's `return`.
      const statement = path.parentPath.isExportDeclaration() ? path.parentPath : path;
      return () => (path.isFunction() ? statement.getSibling(0).insertBefore(report) : statement.insertAfter(report));
    }
    if (handsOn(path)) {
      const [variables, taker] = [variablesOf(path), takerOf(path)];
      return () => path.replaceWith(notes("made", notes("count"), path.node as Expression, variables, taker));
    }
    return null;
  }

  return {
    visitor: {
      Program(program) {
        // All the names are listed before anything is changed, and inner code is changed before the code around it.
        const changes: ReturnType<typeof changeFor>[] = [];
        program.traverse({ exit: (path) => void changes.push(changeFor(path)) });
        for (const change of changes) change?.();
        const specifiers = [types.importNamespaceSpecifier(types.identifier("cutover$notes"))];
        program.unshiftContainer("body", types.importDeclaration(specifiers, types.stringLiteral(NOTES_MODULE)));
      },
    },
  };
}
