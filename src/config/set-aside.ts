// Takes out of an evaluated config all that needs an unset secret, and says what each was needed for.
import type { SecretUse, UnsetSecret } from "../contracts/config.js";
import { siteOf, unsetSecretError } from "../system/unset-secrets.js";
import { isFields, type Fields } from "./fields.js";
import { PLATFORM_KEYS } from "./schema.js";
import { placeholdersWithin } from "./trace.js";

export interface Remainder {
  /** Still to be checked against the schema. */
  config: Fields;
  unsetSecrets: UnsetSecret[];
  /** By the index of each check that cannot be run, the key that it lacks. */
  unsetChecks: Map<number, string>;
  /** Where the secrets are that no key was found to hold. */
  untraced: string[];
}

/** The options of a custom platform that only a build needs. Going back depends on the others. */
const CUSTOM_BUILD = ["inputs", "release"];
const PROGRAM_KEYS = ["program", "release", "address"];
/** What replaces an unset secret in those keys of a check that cannot be left out. */
const BLANK_CHECK: Fields = { path: "/", version: "body", command: ["false"] };

/** What has the wrong shape is left for the schema to complain of, here and in `mapItems`. */
function mapFields(fields: unknown, change: (value: unknown, name: string) => unknown): unknown {
  if (!isFields(fields)) return fields;
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, change(value, name)]));
}

function mapItems(list: unknown, change: (item: unknown, index: number) => unknown): unknown {
  return Array.isArray(list) ? list.map(change) : list;
}

function refusing(where: string): () => never {
  return () => {
    throw unsetSecretError(where);
  };
}

/** A project keeps its folder and its outputs, which a destroy and a hook need. */
function refusingInPlaceOf(value: unknown, name: string, where: string): unknown {
  const isProject = PROGRAM_KEYS.includes(name) && isFields(value);
  if (!isProject || placeholdersWithin({ ...value, config: null }).length > 0) return refusing(where);
  return { ...value, config: refusing(where) };
}

/** Each placeholder in a value, under the innermost key that holds it. */
function keysHolding(value: unknown, key: string, ancestors: unknown[] = []): { call: number; where: string }[] {
  if (ancestors.includes(value)) return [];
  // Each part is searched on its own, so that one which leads into a library cannot use up the search for the others.
  const isWritten =
    Array.isArray(value) || (isFields(value) && Object.prototype.toString.call(value) === "[object Object]");
  const inner = Object.entries(isWritten ? value : {})
    .filter(([name]) => placeholdersWithin(name).length === 0)
    .flatMap(([name, item]) =>
      keysHolding(item, Array.isArray(value) ? `${key}[${name}]` : `${key}.${name}`, [...ancestors, value]),
    );
  const own = placeholdersWithin(value).filter((call) => !inner.some((found) => found.call === call));
  return [...inner, ...own.map((call) => ({ call, where: `${key} at ${siteOf(call)}` }))];
}

class Needs {
  readonly unsetSecrets: UnsetSecret[] = [];
  readonly unsetChecks = new Map<number, string>();
  readonly traced = new Set<number>();

  /** Notes the unset secrets in a value, and returns where the first is. */
  note(value: unknown, key: string, neededFor: SecretUse): string | undefined {
    const found = keysHolding(value, key);
    for (const { call, where } of found) {
      this.traced.add(call);
      this.unsetSecrets.push({ where, neededFor });
    }
    return found[0]?.where;
  }

  /** Notes the unset secrets that only this other environment needs. True if it holds any unset secret. */
  noteOther(environment: unknown, key: string): boolean {
    const asWritten = mapFields(environment, (value, name) =>
      name === "platform" && isFields(value) ? value.options : value,
    );
    const found = keysHolding(asWritten, key);
    for (const { call, where } of found) {
      if (!this.traced.has(call)) this.unsetSecrets.push({ where, neededFor: "nothing" });
      this.traced.add(call);
    }
    return found.length > 0;
  }

  /** For a key that takes a function: if its value needs an unset secret, it becomes a function that throws. */
  replaceByRefusal(value: unknown, key: string, neededFor: SecretUse): unknown {
    const where = this.note(value, key, neededFor);
    return where === undefined ? value : refusingInPlaceOf(value, key.split(".").at(-1) ?? "", where);
  }
}

/** For a value that every command needs: throws if it holds an unset secret. */
function required(value: unknown, key: string): unknown {
  const found = keysHolding(value, key);
  if (found.length > 0) throw unsetSecretError(...found.map(({ where }) => where));
  return value;
}

function withoutPlaceholders(check: unknown, where: string): unknown {
  if (typeof check === "function") return Object.defineProperty(refusing(where), "name", { value: check.name });
  return mapFields(check, (value, name) => {
    if (placeholdersWithin(value).length === 0) return value;
    if (name === "run") return refusing(where);
    // The check is named after its path, less the query.
    const path = name === "path" && typeof value === "string" ? value.replace(/\?.*/s, "") : null;
    return path !== null && placeholdersWithin(path).length === 0 ? path : BLANK_CHECK[name];
  });
}

/** Passes each of a platform's options through `change`, telling it whether a function may stand there. */
function mapOptions(
  platform: unknown,
  change: (value: unknown, name: string, takesFunction: boolean) => unknown,
): unknown {
  if (!isFields(platform)) return platform;
  const schema = Object.entries(PLATFORM_KEYS).find(([kind]) => kind === platform.kind)?.[1];
  const options = mapFields(platform.options, (value, name) => {
    const issues = schema?.safeParse({ [name]: refusing(name) }).error?.issues ?? [];
    const isRefused = issues.some((issue) => issue.code === "unrecognized_keys" || issue.path[0] === name);
    return change(value, name, !isRefused);
  });
  return { ...platform, options };
}

function setAsideIn(environment: unknown, prefix: string, needs: Needs): unknown {
  return mapFields(environment, (value, name) => {
    const key = `${prefix}.${name}`;
    switch (name) {
      case "checks":
        return mapItems(value, (check, index) => {
          const where = needs.note(check, `${key}[${index}]`, "checks");
          if (where === undefined) return check;
          needs.unsetChecks.set(index, where);
          return withoutPlaceholders(check, where);
        });
      case "hooks":
        return mapFields(value, (hook, hookName) => needs.replaceByRefusal(hook, `${key}.${hookName}`, "hooks"));
      case "analysis":
        // Only what goes forward is analysed, and a deploy that lacks a secret for a build is refused.
        return mapItems(value, (query, index) => needs.replaceByRefusal(query, `${key}[${index}]`, "build"));
      case "notify":
        return mapItems(value, (entry, index) =>
          mapFields(entry, (field, fieldName) => {
            const fieldKey = `${key}[${index}].${fieldName}`;
            if (fieldName !== "webhook") return required(field, fieldKey);
            return needs.note(field, fieldKey, "nothing") === undefined ? field : undefined;
          }),
        );
      case "platform":
        return mapOptions(value, (option, optionName, takesFunction) =>
          takesFunction
            ? needs.replaceByRefusal(option, `${key}.${optionName}`, "build")
            : required(option, `${key}.${optionName}`),
        );
      case "service":
        return mapFields(value, (field, fieldName) =>
          ["domain", "acme", "stopTimeout"].includes(fieldName)
            ? required(field, `${key}.${fieldName}`)
            : needs.replaceByRefusal(field, `${key}.${fieldName}`, "build"),
        );
      case "stacks":
        return mapItems(value, (stack, index) =>
          mapFields(stack, (field, fieldName) => {
            const fieldKey = `${key}[${index}].${fieldName}`;
            if (["program", "ready"].includes(fieldName)) return needs.replaceByRefusal(field, fieldKey, "build");
            if (!["passphrase", "backend"].includes(fieldName)) return required(field, fieldKey);
            // These stay, and the engine refuses to read a stack with them.
            needs.note(field, fieldKey, "build");
            return field;
          }),
        );
      default:
        return required(value, key);
    }
  });
}

/** A secret that left no trace, as in a hash, may have gone into anything that is built. */
function withNothingToBuild(environment: unknown, where: string): unknown {
  return mapFields(environment, (value, name) => {
    if (name === "stacks")
      return mapItems(value, (stack) =>
        mapFields(stack, (field, key) => (key === "program" ? refusingInPlaceOf(field, key, where) : field)),
      );
    if (name !== "platform") return value;
    const isCustom = isFields(value) && value.kind === "custom";
    return mapOptions(value, (option, key, takesFunction) =>
      takesFunction && (!isCustom || CUSTOM_BUILD.includes(key)) ? refusingInPlaceOf(option, key, where) : option,
    );
  });
}

/** `calls` are the calls of `secret` that got a placeholder. Throws if one is needed by every command. */
export function setAside(config: Fields, chosen: string, calls: number[]): Remainder {
  const { environments, ...top } = config;
  mapFields(top, required);
  const needs = new Needs();
  const { [chosen]: given, ...others } = environments as Fields;
  const environment = setAsideIn(given, `environments.${chosen}`, needs);
  // A placeholder may be what the schema would object to, so an environment that may hold one goes unchecked.
  const whole = Object.entries(others).filter(([name, other]) => !needs.noteOther(other, `environments.${name}`));
  const untraced = calls.filter((call) => !needs.traced.has(call)).map((call) => `The config at ${siteOf(call)}`);
  const [first] = untraced;
  const checked =
    first === undefined
      ? { ...Object.fromEntries(whole), [chosen]: environment }
      : { [chosen]: withNothingToBuild(environment, first) };
  return {
    config: { ...top, environments: checked },
    unsetSecrets: [...needs.unsetSecrets, ...untraced.map((where) => ({ where, neededFor: "build" as const }))],
    unsetChecks: needs.unsetChecks,
    untraced,
  };
}
