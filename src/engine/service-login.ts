// With no login, a newer CLI may sign up for a temporary Pulumi Cloud account. Stacks that name no organisation would then
// be created in that account, so we check for a login first.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { invalid } from "../contracts/errors.js";
import { ifPossible, parseJson } from "../system/attempts.js";
import { pulumiHome } from "./cli-versions.js";

const credentials = z.object({ accessTokens: z.record(z.string(), z.unknown()) });

/** "app." and "api." name the same service. */
function siteOf(url: string): string | undefined {
  return ifPossible(() => new URL(url).host.replace(/^ap[ip]\./, ""));
}

function mayBeLoggedIn(url: string, env: Record<string, string>): boolean {
  if (env.PULUMI_ACCESS_TOKEN) return true;
  const file = join(env.PULUMI_CREDENTIALS_PATH || pulumiHome(env), "credentials.json");
  if (!existsSync(file)) return false;
  const logins = credentials.safeParse(parseJson(readFileSync(file, "utf8"))).data?.accessTokens;
  // A file in a form that we do not know is left for the CLI to judge.
  return !logins || Object.keys(logins).some((known) => siteOf(known) === siteOf(url));
}

export function assertLoggedIn(url: string, env: Record<string, string>): void {
  if (mayBeLoggedIn(url, env)) return;
  throw invalid(
    "pulumi-login",
    `Pulumi is not logged in to ${new URL(url).host}, and the config names no pulumi.org.`,
    "Set PULUMI_ACCESS_TOKEN or run `pulumi login`. Set pulumi.org too, so that every runner finds the same stacks.",
  );
}
