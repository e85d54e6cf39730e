// Runs Pulumi's own installer.
import { PulumiCommand, type PulumiCommandOptions } from "@pulumi/pulumi/automation/index.js";
import { EnvHttpProxyAgent, setGlobalDispatcher } from "undici";
import { proxyUrl } from "../../system/proxy-url.js";
import type { Reply } from "../protocol.js";
import { requireFromSdk } from "./sdk-internals.js";

export async function install(root: string, version: string): Promise<Reply> {
  // The SDK downloads the script with `fetch`, which ignores the proxy variables unless it is given this dispatcher.
  setGlobalDispatcher(new EnvHttpProxyAgent({ httpProxy: proxyUrl("http"), httpsProxy: proxyUrl("https") }));
  const { SemVer } = requireFromSdk("semver") as { SemVer: new (text: string) => PulumiCommandOptions["version"] };
  await PulumiCommand.install({ root, version: new SemVer(version) });
  // The worker is replaced, so that no program inherits the dispatcher.
  return { exitCode: 0, stdout: "", stderr: "", replaceWorker: true };
}
