// What `init` can tell from its surroundings.
import { existsSync, readFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { basename, dirname, join } from "node:path";
import { INIT_PLATFORMS, type InitPlatform } from "../invocation.js";

const USUAL_PORT = 8080;
const PORTS_TO_TRY = 20;

export function isValidName(name: string): boolean {
  return /^[A-Za-z0-9][\w.-]{0,39}$/.test(name);
}

function packageName(directory: string): string {
  try {
    const { name } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8").trimStart()) as {
      name?: unknown;
    };
    return typeof name === "string" ? name.replace(/^@.*\//, "") : "";
  } catch {
    return "";
  }
}

/** Lower-case letters, digits and dashes, which every cloud takes in names and tags. */
export function appName(directory: string): string {
  const slug = (text: string): string =>
    text
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, "-")
      .replace(/^-/, "")
      .slice(0, 40)
      .replace(/-$/, "");
  return slug(packageName(directory)) || slug(basename(directory)) || "app";
}

function tryPort(port: number): Promise<number | null> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(null));
    server.listen(port, "127.0.0.1", () => {
      const taken = (server.address() as AddressInfo).port;
      server.close(() => resolve(taken));
    });
  });
}

/** Near 8080 if it can be, because the system hands its own picks out again. */
export async function freePort(): Promise<number> {
  for (let port = USUAL_PORT; port < USUAL_PORT + PORTS_TO_TRY; port++) {
    if ((await tryPort(port)) !== null) return port;
  }
  return (await tryPort(0)) ?? USUAL_PORT;
}

/** GitHub reads workflows only at the top of the repository. */
export function repositoryRoot(start: string): string {
  for (let directory = start; directory !== dirname(directory); directory = dirname(directory)) {
    if (existsSync(join(directory, ".git"))) return directory;
  }
  return start;
}

// An existing config is read as text: running it may need secrets that only the pipeline has.

export function guessPlatform(source: string): InitPlatform {
  return INIT_PLATFORMS.findLast((platform) => new RegExp(`\\b${platform}\\(`).test(source)) ?? "local";
}

export function guessEnvironment(source: string): string {
  if (/\bproduction["']?\s*:/.test(source)) return "production";
  return /\benvironments\s*:\s*\{\s*["']?([\w.-]+)/.exec(source)?.[1] ?? "production";
}
