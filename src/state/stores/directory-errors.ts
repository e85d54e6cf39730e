import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";
import { TimeLimitError } from "../../system/deadline.js";

/** How a network disk fails while its server is away. */
const PASSING = ["ESTALE", "ETIMEDOUT", "EIO"];

type Explanation = [code: string, what: string, hint: string];

function explain(error: unknown): Explanation {
  if (error instanceof TimeLimitError) {
    return ["store-unreachable", "does not answer", "Check its disk or mount, then run the same command again."];
  }
  const isLink = (error as NodeJS.ErrnoException).syscall === "link";
  const code = codeOf(error) ?? "";
  if (["ENOSPC", "EDQUOT", "EFBIG"].includes(code)) {
    return ["store-full", "has no space left", "Free some space on its disk, then run the same command again."];
  }
  if (isLink && ["EPERM", "ENOTSUP", "ENOSYS"].includes(code)) {
    return [
      "store-unsafe",
      "is on a file system without hard links",
      "Set state to a folder on another disk, or to S3.",
    ];
  }
  if (["EACCES", "EPERM", "EROFS"].includes(code)) {
    const hint = "Run as the user who owns the folder, on a disk that can be written to, or change its permissions.";
    return ["store-denied", "may not be used by this user", hint];
  }
  if (["ENOTDIR", "EEXIST"].includes(code)) {
    return [
      "store-not-a-directory",
      "is not a directory",
      "A file is in the way. Move it, or correct state in the config.",
    ];
  }
  return ["store-failed", "could not be used", "Check the folder and its disk, then run the same command again."];
}

export function directoryError(location: string, error: unknown): CutoverError {
  const [code, what, hint] = explain(error);
  const transient = error instanceof TimeLimitError || PASSING.includes(codeOf(error) ?? "");
  return new CutoverError(code, `The store ${location} ${what} (${messageOf(error)}).`, {
    hint,
    transient,
    cause: error,
  });
}
