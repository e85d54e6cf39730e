// Writes a store's location as a person would: as a URL, as a setting in the config, or in a command.
import { join } from "node:path";
import type { StateConfig } from "../contracts/config.js";
import { shellWord } from "./printable.js";

/** Where the store is if the config in `directory` names none. */
export function defaultStore(directory: string): StateConfig {
  return { kind: "directory", path: join(directory, ".cutover") };
}

export function urlOfStore(state: StateConfig): string {
  return state.kind === "directory" ? state.path : `s3://${[state.bucket, state.prefix].filter(Boolean).join("/")}`;
}

function given(state: StateConfig, keys: ("endpoint" | "region" | "profile")[]): [string, string][] {
  if (state.kind === "directory") return [];
  return keys.flatMap((key): [string, string][] => (state[key] === undefined ? [] : [[key, state[key]]]));
}

export function settingOf(state: StateConfig): string {
  const url = JSON.stringify(urlOfStore(state));
  const more = given(state, ["endpoint", "region", "profile"]).map(([key, text]) => `${key}: ${JSON.stringify(text)}`);
  return more.length === 0 ? `state: ${url}` : `state: { url: ${url}, ${more.join(", ")} }`;
}

export function moveCommand(state: StateConfig): string {
  const flags = given(state, ["endpoint", "region"]).map(([key, text]) => ` --${key} ${shellWord(text)}`);
  return `cutover state move ${shellWord(urlOfStore(state))}${flags.join("")}`;
}
