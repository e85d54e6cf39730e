import type { StateConfig } from "./config.js";

export interface Stored {
  body: string;
  /** Opaque, for `swap`. Writers put a nonce in every body, so a hash of the body will do. */
  version: string;
}

export interface WriteOptions {
  /** For a write that can be left out. Where a key was written too recently for the store, it throws "store-busy" at once. */
  isOptional?: boolean;
}

/**
 * One environment's durable objects. Keys are relative and use "/". A write that returns is durable and whole; one that
 * throws may or may not have landed. Failures are CutoverErrors whose code starts with "store-". Reading creates nothing.
 */
export interface Store {
  /** Where it is, for messages. The same on every runner, and free of credentials. */
  readonly location: string;
  read(key: string): Promise<Stored | null>;
  /** All keys that start with `prefix`, sorted. */
  list(prefix: string): Promise<string[]>;
  /** The new version, or null if the key exists. */
  create(key: string, body: string, options?: WriteOptions): Promise<string | null>;
  /** The new version, or null if the key is no longer at `version`. */
  swap(key: string, version: string, body: string, options?: WriteOptions): Promise<string | null>;
  /** Unconditional, and silent if the key is missing. The journal and the lease are never removed. */
  remove(key: string): Promise<void>;
}

export type Shelf = "sealed" | "diagnostics";

/** Texts beside the journal that can be replaced and deleted. No decision rests on one being there. */
export interface Archive {
  /** Null if it is missing or damaged. */
  read(shelf: Shelf, name: string): Promise<string | null>;
  write(shelf: Shelf, name: string, text: string): Promise<void>;
  names(shelf: Shelf): Promise<string[]>;
  remove(shelf: Shelf, name: string): Promise<void>;
}

/** Takes the environment from one store to another, up to the record that hands it over. Only `copy` writes. */
export interface Mover {
  /** The store that has the environment, whether the config names that one or `to`. Null if it has been handed to `to`. */
  findSource(to: StateConfig): Promise<StateConfig | null>;
  /** Throws if `to` holds something else, or if a passphrase is missing or wrong. */
  check(from: StateConfig, to: StateConfig): Promise<void>;
  /** Throws unless this process's passphrase, or the store's key file, opens that store. */
  assertKeysOpen(state: StateConfig): Promise<void>;
  /** Whether they are two names for one store. Only a process that has just written a record to `from` can tell. */
  isSameStore(from: StateConfig, to: StateConfig): Promise<boolean>;
  /** Under both leases. It closes `to`, which opens once the next record in `from` is the departure with this `id`. */
  copy(
    from: StateConfig,
    to: StateConfig,
    id: string,
    assertOwner: () => void,
  ): Promise<{ wasKeyFileReplaced: boolean }>;
}

/** Where Pulumi keeps its state. */
export interface Backend {
  /** For PULUMI_BACKEND_URL. */
  url(cliVersion: string): string;
  /** Set when the backend lives inside the store: its files are the store's keys under `prefix`, such as "pulumi/". */
  files: { store: Store; prefix: string } | null;
}

/** The environment's passphrase and what is derived from it. Each method throws if the passphrase is missing or wrong. */
export interface Keyring {
  /** For Pulumi's passphrase secrets provider; null where another provider is configured. */
  passphrase(): Promise<string | null>;
  /** A keyed hash in hex, the same on every runner, which reveals nothing about secrets in `text`. */
  digest(text: string): Promise<string>;
  /**
   * Encrypts and authenticates, for any runner to `unseal`. Both start Pulumi only where the environment has no
   * passphrase. Throws "cannot-seal" if the secrets provider then gives no key.
   */
  seal(text: string, signal?: AbortSignal): Promise<string>;
  /** Writes nothing, and registers no secret in the text for masking. Throws "sealed-damaged" for altered text. */
  unseal(sealed: string, signal?: AbortSignal): Promise<string>;
}
