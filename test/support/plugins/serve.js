// The frame of a stand-in provider plugin, which serves resources under the real engine.
import { startPlugin } from "./start.js";

const SIGNATURE = "4dabf18193072939515e22adb298388d";

/** A plugin gets secrets still wrapped. */
export function reveal(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(reveal);
  if (SIGNATURE in value && "value" in value) return reveal(value.value);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, reveal(item)]));
}

/** Throw it from `create` or `update` for a resource that exists but did not become ready. */
export function partialFailure(reason, id, properties) {
  return Object.assign(new Error(reason), { id, properties, reasons: [reason] });
}

export function typeOf(urn) {
  return urn.split("::")[2].split("$").at(-1);
}

/** Like a real plugin, it does not notice that its engine has died. */
export function serve(provider) {
  return startPlugin({ version: "1.0.0", ...provider });
}
