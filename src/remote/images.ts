// Getting Docker and a release's images onto a machine, and naming what went wrong.
import { sh } from "../system/sh.js";
import { CutoverError, type ErrorCode } from "../contracts/errors.js";
import type { PinnedImages, RegistryLogin } from "../contracts/remote.js";
import { sha256 } from "../system/sha256.js";
import { API } from "./docker.js";
import type { Reply } from "./ssh-process.js";
import { DISK_FULL } from "./verdict.js";

/** apt has no option to wait for the lock on its lists, which a machine's own first update holds. */
export const INSTALL_DOCKER = sh`
  umask 022
  again() {
    for _ in $(seq 100); do
      if said=$("$@" 2>&1); then return; fi
      echo "$said" | grep -Eqi 'could not get lock|unable to (lock|acquire)|lock.* another process' || break
      echo "Waiting for the package manager's lock"
      sleep 3
    done
    echo "$said" >&2
    return 1
  }
  if [ -e /etc/cutover/installing ] || ! command -v docker >/dev/null || ! command -v curl >/dev/null; then
    echo "Installing Docker"
    if [ -e /etc/cutover/installing ] || ! command -v docker >/dev/null; then wanted=yes; else wanted=; fi
    [ -z "$wanted" ] || touch /etc/cutover/installing
    if command -v apt-get >/dev/null; then
      export DEBIAN_FRONTEND=noninteractive
      again dpkg --configure -a
      again apt-get -q update
      # Since Debian 13 the command is a package of its own.
      client=$(apt-cache search --names-only '^docker-cli$' | cut -d ' ' -f 1)
      again apt-get -q -y --no-install-recommends install curl ca-certificates nftables \${wanted:+docker.io $client}
    else
      again "$(command -v dnf || echo yum)" -y install /usr/bin/curl nftables \${wanted:+docker}
    fi
    rm -f /etc/cutover/installing
  elif ! command -v nft >/dev/null; then
    echo "Installing nftables"
    # Only the hold needs it, and says so where it is missing.
    if command -v apt-get >/dev/null; then
      again apt-get -q update && again env DEBIAN_FRONTEND=noninteractive apt-get -q -y --no-install-recommends install nftables || true
    else
      again "$(command -v dnf || echo yum)" -y install nftables || true
    fi
  fi
  systemctl start docker &
  systemctl -q is-enabled docker || systemctl -q enable docker
  wait $!
  umask 077
`;

/** Undefined for Docker Hub. */
export function registryOf(image: string): string | undefined {
  return /^(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1]?.replace(/^(index\.)?docker\.io$/, "") || undefined;
}

const PASSING_FAULT = "timeout|connection re(set|fused)|EOF|status: 5[0-9][0-9]|temporary failure|server misbehaving";

interface Wanted {
  name: string;
  login: Omit<RegistryLogin, "image"> | null;
}

/** Defines `pull KEY INDEX NAME USERNAME PASSWORD REGISTRY`. The login is kept in memory, and only for the pull. */
const PULL = sh`
  mkdir -p /run/cutover-pull
  cd /run/cutover-pull
  failed() { echo "failed $1 $2"; cat "$log" >&2; exit 1; }
  fetch() {
    if [ -n "$3" ]; then
      export DOCKER_CONFIG="$PWD/$key"
      printf %s "$4" | docker login --username "$3" --password-stdin $5 >"$log" 2>&1 || failed "$1" login
    fi
    echo "Pulling $2"
    for try in 1 2 3; do
      if docker pull "$2" >"$log" 2>&1; then break; fi
      [ $try != 3 ] && grep -Eqi ${PASSING_FAULT} "$log" || failed "$1" pull
      sleep $try
    done
    built=$(docker image inspect --format '{{.Architecture}}' "$2")
    [ "$built" = "$own" ] || failed "$1" "architecture $built $own"
  }
  pull() {
    key=$1 log=$1/log digest=/etc/cutover/pulled-$1
    shift
    exec 8>>"$digest"
    flock 8
    trap 'rm -rf "$key"' EXIT
    # A signal, as from a connection that has ended, would skip that.
    trap 'exit 1' HUP PIPE TERM
    if [ ! -s "$digest" ]; then
      mkdir -p "$key"
      fetch "$@"
      sed -n 's/^Digest: //p' "$log" >&8
    fi
    echo "pulled $1 $(cat "$digest")"
  }
  api version
  own=$(printf %s "$reply" | grep -o '"Arch":"[^"]*"' | tail -n 1 | cut -d '"' -f 4)
`;

/** Prints "pulled <index> <digest>" for each image. It asks the registry nothing about one that this machine has pulled for the release. */
export function pull(images: Wanted[], release: string): string {
  const jobs = images.map(({ name, login }, index) => {
    const key = sha256(`${release} ${name}`);
    const job = sh`pull ${key} ${index} ${name} ${login?.username ?? ""} ${login?.password ?? ""} ${registryOf(name) ?? ""}`;
    return `(\n${job}) &\n`;
  });
  return [API, PULL, ...jobs, "wait\n"].join("");
}

/** "registry/name:tag" by its digest, where that is known. */
export function pinned(name: string, images: PinnedImages): string {
  return images[name] ? `${name.replace(/@.*/, "").replace(/:[^/]*$/, "")}@${images[name]}` : name;
}

function causeOf(
  name: string | undefined,
  stage: string,
  stderr: string,
): [code: ErrorCode, message: string, hint: string] {
  if (/no space left on device|enough free space/i.test(stderr))
    return [DISK_FULL.code, DISK_FULL.message, DISK_FULL.hint];
  if (name === undefined)
    return [
      "docker-failed",
      "Docker could not be installed or started",
      "Use a machine image with apt or dnf, or one that has Docker.",
    ];
  const [, built, own] = stage.split(" ");
  if (built !== undefined || /no matching manifest/.test(stderr)) {
    const message = `${name} is built for ${built ?? "another architecture"}${own ? `, and the machine is ${own}` : " than the machine's"}`;
    return [
      "wrong-architecture",
      message,
      "Build the image for the machine, as with `docker build --platform`, or choose a machine that fits.",
    ];
  }
  const registry = registryOf(name) ?? "Docker Hub";
  // Docker repeats the image's name and URL, in which any word may stand.
  const said = stderr.replace(/\S*[/@]\S*|\S+:\S+/g, "");
  if (/toomanyrequests|too many requests/i.test(said))
    return [
      "pull-failed",
      `${registry} did not give ${name}, because its limit on pulls has been reached`,
      "Wait, give a login in service.registry, or use another registry. The proxy's image is set by service.proxyImage.",
    ];
  const isDenied = /unauthorized|denied|no basic auth|authentication required|\b40[13]\b/i.test(said);
  if (isDenied && stage === "login")
    return ["login-refused", `${registry} refused the login`, "Check service.registry."];
  if (isDenied)
    return [
      "login-refused",
      `${registry} refused to give ${name}, which is private or does not exist`,
      "Check the image's name, and give a login that may pull it in service.registry.",
    ];
  if (/manifest unknown|not found/i.test(said))
    return [
      "image-not-found",
      `the image ${name} does not exist`,
      "Check the image's name, and that this version has been pushed.",
    ];
  return [
    "pull-failed",
    `${name} could not be pulled`,
    `Check that the machine can reach ${registry}, and deploy again.`,
  ];
}

/** What a run of `pull` gave for each image. The message of its error continues "1.4.2 failed: ". */
export function digestsIn(images: Wanted[], { stdout, stderr }: Reply, diagnostics: string): string[] {
  return images.map((_, index) => {
    const [, digest] = new RegExp(`^pulled ${index} (sha256:[\\da-f]{64})$`, "m").exec(stdout) ?? [];
    if (digest) return digest;
    const [, failed, stage = ""] = /^failed (\d+) (.*)$/m.exec(stdout) ?? [];
    const [code, message, hint] = causeOf(images[Number(failed)]?.name, stage, stderr);
    throw new CutoverError(code, message, { outcome: "rejected", hint, diagnostics });
  });
}
