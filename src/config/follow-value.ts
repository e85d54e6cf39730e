// Where in a config's source a value can get to. It errs on the safe side: it may name a function that never uses the value.
import type { NodePath } from "@babel/core";
import * as authoring from "./authoring.js";

export interface Destination {
  path: NodePath;
  /** True for a function that names the value. False for what a helper made from it, in which any function may hold it. */
  isCertain: boolean;
  /** It is made just after the value, in the same call of the function around both. So it holds that call's value alone. */
  isFromSameCall: boolean;
}

interface Trail {
  /** The value has passed through code that may have made functions of its own with it. */
  viaHelper: boolean;
  /** It has been returned or assigned, so values from several calls may have come together. */
  hasLeftCall: boolean;
  /** It is in this property of the expression, and in no other. */
  property?: string | undefined;
}

/** Follows an expression's value to the default export. `isComplete` is false if it also goes where it cannot be followed. */
export function destinationsOf(start: NodePath): { destinations: Destination[]; isComplete: boolean } {
  const destinations: Destination[] = [];
  const seen = new Set<string>();
  const origin = start.getFunctionParent();
  let isComplete = true;

  function arrive(path: NodePath, isCertain: boolean, { hasLeftCall }: Trail): void {
    const isLater = (path.node.start ?? 0) > (start.node.start ?? 0) || path.isAncestor(start);
    const isInOrigin = origin !== null && !origin.node.async && path.getFunctionParent() === origin;
    destinations.push({ path, isCertain, isFromSameCall: !hasLeftCall && isLater && isInOrigin });
  }

  function intoVariables(scoped: NodePath, target: NodePath, trail: Trail): void {
    const bindings = variablesIn(target, trail.property).map((name) => scoped.scope.getBinding(name));
    const onward = target.isIdentifier() ? trail : { ...trail, property: undefined };
    for (const binding of bindings) {
      // `a.b = value` also changes any other name for the object `a`, unless `a` was declared as a new one.
      const isNew = binding?.path.isVariableDeclarator() && binding.path.get("init").isObjectExpression();
      if (!binding || (target.isMemberExpression() && !isNew)) isComplete = false;
      for (const use of binding?.referencePaths ?? [])
        if (!use.findParent((one) => one.isTSType())) follow(use, onward);
    }
  }

  function throughCall(call: NodePath, given: NodePath, trail: Trail): void {
    const others = call.isCallExpression() ? call.get("arguments").filter((one) => one !== given) : [];
    const handedOn = { viaHelper: true, hasLeftCall: true };
    // A callback may be given the value. `Object.assign(a, value)` puts it into `a`, and at load so may `a.set(value)`.
    for (const callback of others.filter((one) => one.isFunction()))
      for (const parameter of callback.get("params") as NodePath[]) intoVariables(callback, parameter, handedOn);
    const [target] = calleeOf(call)?.matchesPattern("Object.assign") ? others : [];
    if (target && !target.isObjectExpression()) intoVariables(call, target, handedOn);
    const callee = calleeOf(call);
    const receiver =
      callee !== given && callee?.isMemberExpression() && !call.getFunctionParent() ? callee.get("object") : null;
    if (receiver?.isIdentifier() && call.scope.getBinding(receiver.node.name)?.path.isVariableDeclarator())
      intoVariables(call, receiver, handedOn);
    follow(call, { ...trail, property: undefined, viaHelper: trail.viaHelper || mayMakeFunctions(call, given) });
  }

  function follow(path: NodePath, given: Trail): void {
    const visit = JSON.stringify([path.node.start, path.node.end, path.type, given]);
    if (seen.has(visit)) return;
    seen.add(visit);
    if (path.isFunction()) arrive(path, true, given);
    const trail = { ...given, hasLeftCall: given.hasLeftCall || path === origin };
    const whole = { ...trail, property: undefined };
    const parent = path.parentPath;

    if (!parent || parent.isClassBody()) {
      isComplete = false;
    } else if (path.isFunctionDeclaration()) {
      intoVariables(parent, path.get("id") as NodePath, whole);
    } else if (path.isObjectMethod()) {
      follow(parent, { ...whole, viaHelper: false });
    } else if (parent.isObjectProperty() || parent.isExportDefaultDeclaration()) {
      if (trail.viaHelper) arrive(path, false, trail);
      if (parent.isObjectProperty())
        follow(parent.parentPath, { ...trail, viaHelper: false, property: nameOf(parent) });
    } else if (parent.isMemberExpression() && parent.key !== "callee" && trail.property !== undefined) {
      if ((nameOf(parent) ?? trail.property) === trail.property) follow(parent, whole);
    } else if (parent.isTSAsExpression() || parent.isTSSatisfiesExpression() || parent.isTSNonNullExpression()) {
      follow(parent, trail);
    } else if (parent.isVariableDeclarator()) {
      intoVariables(path, parent.get("id"), trail);
    } else if (parent.isAssignmentExpression()) {
      intoVariables(path, parent.get("left"), { ...whole, hasLeftCall: true });
      if (!parent.parentPath.isExpressionStatement()) follow(parent, whole);
    } else if (parent.isStatement() || parent.isPattern()) {
      const enclosing = parent.getFunctionParent();
      if (enclosing) follow(enclosing, { ...whole, viaHelper: trail.viaHelper || !parent.isReturnStatement() });
      else if (path.key !== "test") isComplete = false;
    } else if (calleeOf(parent)) {
      throughCall(parent, path, trail);
    } else {
      follow(parent, whole);
    }
  }

  follow(start, { viaHelper: false, hasLeftCall: false });
  return { destinations, isComplete };
}

/** The name of a property, unless it is computed, or its object has a getter, which could give the value under another name. */
function nameOf(member: NodePath): string | undefined {
  const [key, siblings] = member.isObjectProperty()
    ? [member.get("key"), member.parentPath.get("properties") as NodePath[]]
    : [member.get("property") as NodePath, []];
  const isComputed = "computed" in member.node && member.node.computed;
  const hasGetter = siblings.some((sibling) => sibling.isObjectMethod({ kind: "get" }));
  return key.isIdentifier() && !isComputed && !hasGetter ? key.node.name : undefined;
}

/** The variables that get a value which is assigned to `target`: `a` for `a.b.c`, and `b` for `{ a, b }` if it is in property b. */
function variablesIn(target: NodePath, property: string | undefined): string[] {
  if (target.isMemberExpression()) return variablesIn(target.get("object"), undefined);
  if (!target.isObjectPattern() || property === undefined) return Object.keys(target.getBindingIdentifiers());
  const parts = target
    .get("properties")
    .filter((part) => !part.isObjectProperty() || (nameOf(part) ?? property) === property);
  return parts.flatMap((part) => Object.keys(part.getBindingIdentifiers()));
}

function calleeOf(call: NodePath): NodePath | undefined {
  if (call.isTaggedTemplateExpression()) return call.get("tag");
  const isCall = call.isCallExpression() || call.isOptionalCallExpression() || call.isNewExpression();
  return isCall ? (call.get("callee") as NodePath) : undefined;
}

/** False for cutover's own functions, for a few built-in ones, and for a plain function that is itself being followed. */
function mayMakeFunctions(call: NodePath, given: NodePath): boolean {
  const callee = calleeOf(call);
  if (!callee || callee === given) return !given.isIdentifier() || call.isNewExpression();
  const isBuiltIn =
    callee.isMemberExpression() && ["map", "flatMap", "fromEntries", "freeze"].includes(nameOf(callee) ?? "");
  return !isBuiltIn && !Object.keys(authoring).some((name) => callee.referencesImport("cutover", name));
}
