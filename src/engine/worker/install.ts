// Runs Pulumi's own installer.
import { PulumiCommand, type PulumiCommandOptions } from "@pulumi/pulumi/automation/index.js";
import { EnvHttpProxyAgent, setGlobalDispatcher } from "undici";
import { proxyUrl } from "../../system/proxy-url.js";
import type { Reply } from "../protocol.js";

export async function install(root: string, version: string): Promise<Reply> {
  // The SDK gets the script with `fetch`, which knows no proxy. The script's own curl does.
  setGlobalDispatcher(new EnvHttpProxyAgent({ httpProxy: proxyUrl("http"), httpsProxy: proxyUrl("https") }));
  // The SDK would check the result against a SemVer, whose class it does not export. The parent checks it instead.
  const options = { root, version: version as unknown as PulumiCommandOptions["version"], skipVersionCheck: true };
  await PulumiCommand.install(options);
  // No program is to inherit that dispatcher.
  return { exitCode: 0, stdout: "", stderr: "", spent: true };
}
