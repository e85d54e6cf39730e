// Keeps the data keys, which seal text in an environment that has no passphrase. They are stored only after Pulumi's
// secrets provider has encrypted ("wrapped") them.
import { randomBytes } from "node:crypto";
import type { PulumiConfig } from "../contracts/config.js";
import type { KeyWrapper } from "../contracts/engine.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { Store } from "../contracts/store.js";
import { registerSecret } from "../system/secrets.js";
import { sha256 } from "../system/sha256.js";
import { parseObject } from "./write.js";

const FOLDER = "data-keys/";
const FORMAT = 1;

export class DataKeys {
  /**
   * Each secrets provider gets a key of its own, so that sealing still works after a former provider has been retired.
   */
  readonly currentId: string;
  private readonly known = new Map<string, Buffer>();
  private lastFind: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly wrapper: () => KeyWrapper,
    { secretsProvider, org }: PulumiConfig,
  ) {
    this.currentId = sha256(JSON.stringify([secretsProvider, org]));
  }

  /** Returns the key to seal with, and makes it on first use. */
  async current(readOnly: boolean, signal: AbortSignal): Promise<Buffer> {
    const id = this.currentId;
    try {
      return (await this.find(id, signal)) ?? (await this.make(readOnly, signal));
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof CutoverError && error.code.startsWith("store-")) throw error;
      throw new CutoverError("cannot-seal", `There is no key to seal with. ${messageOf(error)}`, {
        hint: `Check the access to the secrets provider. If the key is lost for good, delete ${this.locate(id)}, and a new one is made.`,
        cause: error,
      });
    }
  }

  async named(id: string, signal: AbortSignal): Promise<Buffer> {
    const key = await this.find(id, signal);
    if (key) return key;
    throw this.unusable(id, "is missing");
  }

  /** Unwrapping a key takes a run of Pulumi, so a call waits for those before it, which may find the same key. */
  private find(id: string, signal: AbortSignal): Promise<Buffer | null> {
    const found = this.lastFind.then(() => this.load(id, signal));
    this.lastFind = found.catch(() => undefined);
    return found;
  }

  private async load(id: string, signal: AbortSignal): Promise<Buffer | null> {
    const known = this.known.get(id);
    if (known) return known;
    const stored = await this.store.read(FOLDER + id);
    if (!stored) return null;
    const { format, wrapped } = parseObject(stored.body) ?? {};
    const key = format === FORMAT && typeof wrapped === "string" ? await this.wrapper().unwrapKey(wrapped, signal) : "";
    if (!/^[0-9a-f]{64}$/.test(key)) throw this.unusable(id, "is damaged");
    return this.remember(id, key);
  }

  private async make(readOnly: boolean, signal: AbortSignal): Promise<Buffer> {
    const id = this.currentId;
    const key = randomBytes(32).toString("hex");
    if (readOnly) return this.remember(id, key);
    registerSecret(key);
    const wrapped = await this.wrapper().wrapKey(key, signal);
    const isOurs = await this.store.create(FOLDER + id, `${JSON.stringify({ format: FORMAT, wrapped })}\n`);
    return isOurs ? this.remember(id, key) : this.named(id, signal);
  }

  private remember(id: string, hex: string): Buffer {
    registerSecret(hex);
    const key = Buffer.from(hex, "hex");
    this.known.set(id, key);
    return key;
  }

  private locate(id: string): string {
    return `${this.store.location}/${FOLDER}${id}`;
  }

  private unusable(id: string, what: string): CutoverError {
    return new CutoverError("keyring-damaged", `The key ${this.locate(id)} ${what}.`, {
      hint: "Restore it from a backup.",
    });
  }
}
