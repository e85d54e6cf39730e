// What a destroy of a stack would delete, from its state.
import type { StackContents } from "../contracts/engine.js";
import type { EngineSettings } from "./settings.js";
import { parseCheckpoint, SECRET, SIGNATURE, type StackState } from "./stack-state.js";
import { filesInStore } from "./state-files.js";

function plainTexts(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (typeof value !== "object" || value === null) return [];
  const { [SIGNATURE]: kind, ...fields } = value as Record<string, unknown>;
  return kind === SECRET ? [] : Object.values(fields).flatMap(plainTexts);
}

export function contentsOf(state: StackState | null): StackContents {
  const resources = state?.resources ?? [];
  const doomed = resources.filter(
    ({ custom, external, retainOnDelete, type }) =>
      custom && !external && !retainOnDelete && !type.startsWith("pulumi:providers:"),
  );
  const roots = resources.filter(({ type }) => type === "pulumi:pulumi:Stack");
  return {
    ids: [...new Set(doomed.flatMap(({ id }) => (id ? [id] : [])))],
    texts: [...new Set([...doomed, ...roots].flatMap(({ outputs }) => plainTexts(outputs)))],
  };
}

/** Null where only the CLI can tell: the backend is elsewhere, or the state is in a form that is not ours. */
export async function contentsInStore({ backend, app }: EngineSettings, name: string): Promise<StackContents | null> {
  if (!backend.files) return null;
  const files = filesInStore(backend.files);
  const text = await files.read(`stacks/${app}/${name}.json`);
  if (text !== null) {
    const state = parseCheckpoint(text);
    return state && contentsOf(state);
  }
  // Pulumi, run by hand, may have compressed it.
  const isKeptOtherwise = (await files.list("stacks")).some(
    (path) => path.includes(`/${name}.json`) && /\.json(\.gz|\.zst)?$/.test(path),
  );
  return isKeptOtherwise ? null : contentsOf(null);
}
