// Names the reason why an image did not get onto a machine. Each message continues "1.4.2 failed: ".
import { CutoverError, type ErrorCode } from "../contracts/errors.js";
import { diagnosticsOf, DISK_FULL } from "./runner.js";

interface Cause {
  code: ErrorCode;
  message: string;
  hint: string;
}

interface FailedPull {
  name: string;
  registry: string;
  /** It was `docker login` that failed, and not the pull itself. */
  isLogin: boolean;
}

const BUILD_FOR_MACHINE =
  "Build the image for the machine, as with `docker build --platform`, or choose a machine that fits.";

/** A full disk outranks any other cause, since anything may fail because of it. */
function rejection(cause: Cause, stderr: string): CutoverError {
  const { code, message, hint } = /no space left on device|enough free space/i.test(stderr) ? DISK_FULL : cause;
  return new CutoverError(code, message, { outcome: "rejected", hint, diagnostics: diagnosticsOf(stderr) });
}

function causeOf({ name, registry, isLogin }: FailedPull, stderr: string): Cause {
  if (stderr.includes("no matching manifest"))
    return {
      code: "wrong-architecture",
      message: `${name} is built for another architecture than the machine's`,
      hint: BUILD_FOR_MACHINE,
    };
  // Docker repeats the image's name and URL, which may themselves contain a word such as "denied".
  const said = stderr.replace(/\S*[/@]\S*|\S+:\S+/g, "");
  if (/toomanyrequests|too many requests/i.test(said))
    return {
      code: "pull-failed",
      message: `${registry} did not give ${name}, because its limit on pulls has been reached`,
      hint: "Wait, give a login in service.registry, or use another registry. The proxy's image is set by service.proxyImage.",
    };
  const isDenied = /unauthorized|denied|no basic auth|authentication required|\b40[13]\b/i.test(said);
  if (isDenied && isLogin)
    return { code: "login-refused", message: `${registry} refused the login`, hint: "Check service.registry." };
  if (isDenied)
    return {
      code: "login-refused",
      message: `${registry} refused to give ${name}, which is private or does not exist`,
      hint: "Check the image's name, and give a login that may pull it in service.registry.",
    };
  if (/manifest unknown|not found/i.test(said))
    return {
      code: "image-not-found",
      message: `the image ${name} does not exist`,
      hint: "Check the image's name, and that this version has been pushed.",
    };
  return {
    code: "pull-failed",
    message: `${name} could not be pulled`,
    hint: `Check that the machine can reach ${registry}, and deploy again.`,
  };
}

export function pullFailure(pull: FailedPull, stderr: string): CutoverError {
  return rejection(causeOf(pull, stderr), stderr);
}

export function installFailure(stderr: string): CutoverError {
  const hint = "Use a machine image with apt or dnf, or one that has Docker.";
  return rejection({ code: "docker-failed", message: "Docker could not be installed or started", hint }, stderr);
}

export function wrongArchitecture(name: string, builtFor: string, machine: string): CutoverError {
  const message = `${name} is built for ${builtFor}, and the machine is ${machine}`;
  return rejection({ code: "wrong-architecture", message, hint: BUILD_FOR_MACHINE }, "");
}
