import type { Backend, Keyring } from "../contracts/store.js";

export interface EngineSettings {
  /** The Pulumi project's name. */
  app: string;
  environment: string;
  configFile: string;
  /** Names this environment's store, so that its processes can be told from those of any other. */
  scope: string;
  backend: Backend;
  org?: string | undefined;
  secretsProvider?: string | undefined;
  keyring: Pick<Keyring, "passphrase">;
  /** Provider plugins that are Node scripts, by the plugin's name. */
  plugins: Record<string, string>;
  /** Gets what Pulumi and the programs print, masked. */
  onOutput: (line: string) => void;
}
