// What the directory store and the S3 store have in common.
import type { Store } from "../../contracts/store.js";

/** Where Pulumi keeps its state within the store, unless the config names another backend. */
export const PULUMI_PREFIX = "pulumi/";

/** The file that holds a generated passphrase. Only a directory store has one. */
export const KEY_FILE = "passphrase";

/** What each kind of store provides. */
export interface Storage {
  store: Store;
  /** The URL by which that version of the Pulumi CLI reaches the keys under PULUMI_PREFIX. */
  pulumiUrl: (cliVersion: string) => string;
  verify: () => Promise<void>;
}

/** Escapes every part of the path. If Pulumi cannot parse a backend URL, it takes it for a URL of Pulumi Cloud. */
export function urlPath(path: string): string {
  return path.split("/").filter(Boolean).map(encodeURIComponent).join("/");
}
