// Runs a command where `startBed` works: in network, mount, process and cgroup namespaces that end with it.
//
//   await prepareBed();
//   process.exitCode = await runOnBed([process.execPath, "bench/guests.js"]);
//
// Nothing outside can be reached from there, so whatever else the command needs has to be installed first.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { root } from "../../../scripts/set-up.js";
import { installBed } from "./install.js";

/** A cgroup outlives its processes. This one's input ends when we do, however that happens, and then it removes ours. */
const KEEPER = `
  read -r _
  echo 1 >"$0/cgroup.kill"
  for _ in $(seq 300); do find "$0" -depth -type d -delete 2>/dev/null && exit; sleep 0.1; done
  echo "Could not remove $0" >&2
`;

const ENTER = `
  echo $$ >"$0/cgroup.procs" &&
    exec unshare --net --mount --pid --cgroup --fork --mount-proc --kill-child sh -ec "$@"
`;

/** The first process, which reaps orphans. With only cgroup v2 in sight, a hybrid host looks like any other. */
const INIT = `
  mount -t sysfs sysfs /sys
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir -p /run/bed/names
  echo 'nameserver 127.0.0.1' >/run/bed/resolv.conf
  resolver=$(readlink -m /etc/resolv.conf)
  case $resolver in /run/*) install -D /dev/null "$resolver" ;; esac
  mount --bind /run/bed/resolv.conf "$resolver"
  ip link set lo up
  "$0" "$1" &
  shift
  "$@" || exit
`;

function refuse(reason) {
  console.error(`The real test bed ${reason}. \`npm test\` runs without it.`);
  process.exit(1);
}

function ownCgroup() {
  const mount = /^\S+ (\S+) cgroup2 /m.exec(readFileSync("/proc/mounts", "utf8"))?.[1];
  if (!mount) refuse("needs cgroup v2, alone or beside v1");
  return join(mount, /^0::(.*)/m.exec(readFileSync("/proc/self/cgroup", "utf8"))[1]);
}

/** Installs what the bed needs, or only what some `jobs` of install.js do. Exits, with the reason, where it cannot run. */
export async function prepareBed(jobs) {
  if (process.platform !== "linux" || process.getuid() !== 0)
    refuse("needs root on Linux, because it boots Debian guests under systemd-nspawn");
  await installBed(jobs).catch(() => refuse("could not be installed, for the reason above"));
}

/** Returns the command's exit code. */
export async function runOnBed(command, env = process.env) {
  const cgroup = join(ownCgroup(), `cutover-bed-${randomUUID()}`);
  const keeper = spawn("sh", ["-c", KEEPER, cgroup], { detached: true, stdio: ["pipe", "ignore", "inherit"] });
  try {
    mkdirSync(cgroup);
    const nameServer = [process.execPath, fileURLToPath(new URL("name-server.js", import.meta.url))];
    const args = ["-c", ENTER, cgroup, INIT, ...nameServer, ...command];
    const [code] = await once(spawn("sh", args, { cwd: root, env, stdio: "inherit" }), "exit");
    return code ?? 1;
  } finally {
    keeper.stdin.end();
    await once(keeper, "exit");
  }
}
