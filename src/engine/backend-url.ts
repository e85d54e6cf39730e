// The CLI takes any URL that it cannot parse for Pulumi Cloud's, so none reaches it unchecked.
import { homedir } from "node:os";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { invalid } from "../contracts/errors.js";

const REMOTE = /^(https?|s3|gs|azblob|postgres):\/\/([^/?#@]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?([/?][!-~]*)?$/i;
const STRAY_PERCENT = /%(?![\da-f]{2})/i;

export interface BackendLocation {
  url: string;
  /** Set for a file:// backend. */
  folder: string | null;
  /** Pulumi Cloud, or a server like it. */
  isService: boolean;
}

function decode(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

/** A relative file:// path is taken from `directory`: to the CLI, it would mean our temporary folder. */
export function locateBackend(url: string, directory: string): BackendLocation {
  const [, path, query = ""] = /^file:\/\/([^?]+)(\?[\w=&.-]*)?$/.exec(url) ?? [];
  if (path !== undefined) {
    const folder = resolve(directory, decode(path).replace(/^~(?=\/|$)/, homedir()));
    return { url: pathToFileURL(folder).href + query, folder, isService: false };
  }
  if (REMOTE.test(url) && !/\s/.test(url) && !STRAY_PERCENT.test(url) && URL.canParse(url)) {
    return { url, folder: null, isService: /^http/i.test(url) };
  }
  throw invalid(
    "invalid-backend",
    `"${url.replace(/\/\/.*@/, "//…@")}" is not the URL of a Pulumi backend.`,
    "Start it with https://, s3://, gs://, azblob://, postgres:// or file://, and percent-encode special characters.",
  );
}
