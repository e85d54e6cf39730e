// The interfaces of the store, where cutover keeps an environment's state, and of what is kept there beside the
// journal.
import type { StateConfig } from "./config.js";

export interface Stored {
  body: string;
  /** An opaque value to pass to `swap`. A hash of the body is enough, because writers put a nonce in every body. */
  version: string;
}

export interface WriteOptions {
  /**
   * Marks a write that the caller can do without. Some stores limit how often a key is written. Such a write then
   * throws "store-busy" at once, instead of waiting.
   */
  isOptional?: boolean;
}

/**
 * One environment's durable objects. Keys are relative and use "/". A write that returns is durable and whole; one that
 * throws may or may not have landed. Failures are CutoverErrors whose code starts with "store-". Reading creates nothing.
 */
export interface Store {
  /** Where the store is, for messages. It is the same on every runner, and contains no credentials. */
  readonly location: string;
  read(key: string): Promise<Stored | null>;
  /** All keys that start with `prefix`, sorted. */
  list(prefix: string): Promise<string[]>;
  /** Writes a new key and returns its version. Returns null if the key already exists. */
  create(key: string, body: string, options?: WriteOptions): Promise<string | null>;
  /** Replaces the key's body and returns the new version. Returns null if the key is no longer at `version`. */
  swap(key: string, version: string, body: string, options?: WriteOptions): Promise<string | null>;
  /**
   * Deletes the key whatever its version, and succeeds if it is missing. The journal and the lease are never removed.
   */
  remove(key: string): Promise<void>;
}

/** A folder of the archive. */
export type Shelf = "sealed" | "diagnostics";

/**
 * Texts that are kept beside the journal and, unlike its records, can be replaced and deleted. No decision depends on
 * one being there.
 */
export interface Archive {
  /** Returns null if the text is missing or damaged. */
  read(shelf: Shelf, name: string): Promise<string | null>;
  write(shelf: Shelf, name: string, text: string): Promise<void>;
  names(shelf: Shelf): Promise<string[]>;
  remove(shelf: Shelf, name: string): Promise<void>;
}

/**
 * Does the work of `state move`, except for writing the departure: the journal record that hands the environment over
 * to the new store. Only `copy` writes anything.
 */
export interface Mover {
  /**
   * Finds the store to move from, whether the config still names that store or already names `to`. Returns null if the
   * environment has already been handed over to `to`.
   */
  findSource(to: StateConfig): Promise<StateConfig | null>;
  /** Throws if `to` holds something else, or if a passphrase is missing or wrong. */
  check(from: StateConfig, to: StateConfig): Promise<void>;
  /** Throws unless this process's passphrase, or the store's key file, opens that store. */
  assertKeysOpen(state: StateConfig): Promise<void>;
  /**
   * Whether `from` and `to` are two names for the same store. The caller must have just written a record to `from`,
   * because an up-to-date copy would otherwise look the same.
   */
  isSameStore(from: StateConfig, to: StateConfig): Promise<boolean>;
  /**
   * Copies the environment. The caller must hold the lease of both stores. `to` refuses to be used until the next
   * record in `from` is the departure with this `id`.
   */
  copy(
    from: StateConfig,
    to: StateConfig,
    id: string,
    assertOwner: () => void,
  ): Promise<{ wasKeyFileReplaced: boolean }>;
}

/** Where Pulumi keeps its state. */
export interface Backend {
  /** The value of PULUMI_BACKEND_URL for that version of the Pulumi CLI. */
  url(cliVersion: string): string;
  /** Set when the backend lives inside the store: its files are the store's keys under `prefix`, such as "pulumi/". */
  files: { store: Store; prefix: string } | null;
}

/** The environment's passphrase and what is derived from it. Each method throws if the passphrase is missing or wrong. */
export interface Keyring {
  /** Begins to derive the keys in the background, which takes a tenth of a second. It writes nothing, and never throws. */
  warm(): void;
  /** The passphrase for Pulumi's secrets provider. Null if the config names another provider. */
  passphrase(): Promise<string | null>;
  /** A keyed hash in hex, the same on every runner, which reveals nothing about secrets in `text`. */
  digest(text: string): Promise<string>;
  /**
   * Encrypts and authenticates the text, so that any runner can `unseal` it. Sealing and unsealing start Pulumi only if
   * the environment has no passphrase. Throws "cannot-seal" if the secrets provider then gives no key.
   */
  seal(text: string, signal?: AbortSignal): Promise<string>;
  /**
   * Decrypts sealed text. It writes nothing to the store, and does not register the secrets in the text for masking.
   * Throws "sealed-damaged" if the text was altered.
   */
  unseal(sealed: string, signal?: AbortSignal): Promise<string>;
}
