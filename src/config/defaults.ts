// `defaults`: the keys that every environment has, unless it gives its own.
import { isFields, type Fields } from "./fields.js";
import { environmentKeys } from "./schema.js";

interface Merged {
  exported: Fields;
  /** Rewords messages, one to a line, so that each names a key where the user wrote it. */
  asWritten: (messages: string) => string;
}

/** A key is taken whole: lists and objects are not merged. What has the wrong shape is left for the schema to complain of. */
export function withDefaults(config: Fields): Merged {
  const { defaults, environments } = config;
  if (!isFields(defaults) || !isFields(environments)) return { exported: config, asWritten: (messages) => messages };
  const shared = Object.entries(defaults).filter(([key, value]) => key in environmentKeys.shape && value !== undefined);
  const inherited: { environment: string; key: string }[] = [];
  const merged = Object.entries(environments).map(([environment, own]): [string, unknown] => {
    if (!isFields(own)) return [environment, own];
    const taken = shared.filter(([key]) => own[key] === undefined);
    inherited.push(...taken.map(([key]) => ({ environment, key })));
    return [environment, { ...own, ...Object.fromEntries(taken) }];
  });

  function asWritten(messages: string): string {
    const users = new Map<string, string[]>();
    for (const line of messages.split("\n")) {
      const source = inherited.find(({ environment, key }) => {
        const path = `environments.${environment}.${key}`;
        return line.startsWith(path) && /^\W/.test(line.slice(path.length));
      });
      const reworded = source ? line.replace(`environments.${source.environment}`, "defaults") : line;
      users.set(reworded, [...(users.get(reworded) ?? []), ...(source ? [source.environment] : [])]);
    }
    const lines = [...users].map(([line, names]) =>
      names.length > 0 && /[.?]$/.test(line) ? `${line} It is used by ${names.join(", ")}.` : line,
    );
    return lines.join("\n");
  }

  const names = Object.fromEntries(Object.keys(defaults).map((key) => [key, undefined]));
  return { exported: { ...config, defaults: names, environments: Object.fromEntries(merged) }, asWritten };
}
