import type { Store } from "../../contracts/store.js";

/** Pulumi's state, unless the config names another backend. */
export const PULUMI_PREFIX = "pulumi/";

/** Only a directory has one. */
export const KEY_FILE = "passphrase";

/** What each kind of store provides. */
export interface Storage {
  store: Store;
  /** The URL by which that version of the Pulumi CLI reaches the keys under PULUMI_PREFIX. */
  pulumiUrl: (cliVersion: string) => string;
  verify: () => Promise<void>;
}

/** Pulumi takes a backend URL that it cannot parse for Pulumi Cloud's, so nothing is left unescaped. */
export function urlPath(path: string): string {
  return path.split("/").filter(Boolean).map(encodeURIComponent).join("/");
}
