// Where in a config's source a value can get to. It errs on the safe side: it may name a function that never uses the value.
import type { NodePath } from "@babel/core";
import * as authoring from "./authoring.js";

export interface Destination {
  path: NodePath;
  /** True for a function that names the value. False for what a helper made from it, in which any function may hold it. */
  isCertain: boolean;
}

interface Trail {
  /** The value has passed through code that may have made functions of its own with it. */
  viaHelper: boolean;
  /** It is in this property of the expression, and in no other. */
  property?: string | undefined;
}

/** Follows an expression's value to the default export. Null if it also goes where it cannot be followed. */
export function destinationsOf(start: NodePath): Destination[] | null {
  const destinations: Destination[] = [];
  const seen = new Set<string>();

  const intoVariables = (path: NodePath, names: string[], trail: Trail): boolean =>
    names.length > 0 &&
    names.every((name) => path.scope.getBinding(name)?.referencePaths.every((use) => follow(use, trail)) ?? false);

  function follow(path: NodePath, trail: Trail): boolean {
    const { viaHelper, property } = trail;
    const visit = JSON.stringify([path.node.start, path.node.end, path.type, viaHelper, property]);
    if (seen.has(visit)) return true;
    seen.add(visit);
    const parent = path.parentPath;
    if (!parent || parent.isClassBody()) return false;
    if (path.isObjectMethod()) return follow(parent, { viaHelper: true });
    if (path.isFunction()) destinations.push({ path, isCertain: true });
    if (path.isFunctionDeclaration()) return intoVariables(path, Object.keys(path.getOuterBindingIdentifiers()), trail);

    if (parent.isObjectProperty() || parent.isExportDefaultDeclaration()) {
      if (viaHelper) destinations.push({ path, isCertain: false });
      if (!parent.isObjectProperty()) return true;
      return follow(parent.parentPath, { viaHelper: false, property: nameOf(parent.get("key"), parent.node.computed) });
    }
    if (parent.isMemberExpression() && parent.key !== "callee" && property !== undefined) {
      const name = nameOf(parent.get("property"), parent.node.computed);
      if (name !== undefined && name !== property) return true;
    }
    if (parent.isVariableDeclarator())
      return intoVariables(
        path,
        Object.keys(parent.getBindingIdentifiers()),
        parent.get("id").isIdentifier() ? trail : { viaHelper },
      );
    if (parent.isAssignmentExpression())
      return intoVariables(path, variablesIn(parent.get("left")), { viaHelper }) && follow(parent, { viaHelper });
    if (parent.isStatement() || parent.isPattern()) {
      const enclosing = parent.getFunctionParent();
      return enclosing !== null && follow(enclosing, { viaHelper: viaHelper || !parent.isReturnStatement() });
    }
    return follow(parent, { viaHelper: viaHelper || isHelperCall(parent, path) });
  }

  return follow(start, { viaHelper: false }) ? destinations : null;
}

function nameOf(key: NodePath, isComputed: boolean): string | undefined {
  return key.isIdentifier() && !isComputed ? key.node.name : undefined;
}

/** The variables that an assignment changes: `a` for `a.b.c = …`. */
function variablesIn(target: NodePath): string[] {
  return target.isMemberExpression() ? variablesIn(target.get("object")) : Object.keys(target.getBindingIdentifiers());
}

/** Whether `call` hands the value `given` to code other than cutover's own. A plain function that holds it is followed anyway. */
function isHelperCall(call: NodePath, given: NodePath): boolean {
  if (!call.isCallExpression())
    return call.isNewExpression() || call.isOptionalCallExpression() || call.isTaggedTemplateExpression();
  if (given.key === "callee") return !given.isIdentifier();
  return !Object.keys(authoring).some((name) => call.get("callee").referencesImport("cutover", name));
}
