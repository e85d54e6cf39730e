// Chooses a name for the app, from its package.json or its folder.
import { basename } from "node:path";
import { manifestOf } from "./installer.js";

function packageName(directory: string): string {
  const { name } = manifestOf(directory);
  return typeof name === "string" ? name.replace(/^@.*\//, "") : "";
}

/** The name has only lower-case letters, digits and dashes, which every cloud takes in names and tags. */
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
