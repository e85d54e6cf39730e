// What the test bed needs, installed once and kept in .tools/real. It imports only Node's own modules.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onPath } from "../../../scripts/tools.js";

const tools = fileURLToPath(new URL("../../../.tools", import.meta.url));

export const bedPath = (...parts) => join(realpathSync(tools), "real", ...parts);

/** Programs of the host, with the Debian package of each. */
const HOST_PACKAGES = {
  mmdebstrap: "mmdebstrap",
  "systemd-nspawn": "systemd-container",
  "apt-ftparchive": "apt-utils",
  ip: "iproute2",
  nft: "nftables",
  ssh: "openssh-client",
  openssl: "openssl",
};

/** Servers are unpacked and not installed, which would start them on the host's network. */
const SERVERS = ["pebble", "docker-registry"];

const GUEST_PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "udev", "cloud-init", "python3", "iproute2", "curl", "ca-certificates"],
  ...["openssh-server", "sudo", "procps"],
];

const GUEST_FILES = {
  "etc/machine-id": "",
  "etc/resolv.conf": "",
  // With any other datasource, cloud-init would ask a metadata address.
  "etc/cloud/cloud.cfg.d/99-bed.cfg": `datasource_list: [NoCloud]
network: { config: disabled }
growpart: { mode: "off" }
resize_rootfs: false
locale: false
manage_etc_hosts: false
apt: { preserve_sources_list: true }
ssh_genkeytypes: [ed25519]
`,
  "etc/apt/sources.list": "deb [trusted=yes] file:/srv/packages ./\n",
};

function run(program, args, cwd) {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  try {
    return execFileSync(program, args, { cwd, env, stdio: "pipe", encoding: "utf8", maxBuffer: 2 ** 26 });
  } catch (error) {
    throw new Error(`${program} ${args.join(" ")} failed:\n${error.stdout}${error.stderr}`, { cause: error });
  }
}

/** Builds a folder, unless it was built whole by this very file. */
function cached(name, build) {
  const [folder, receipt] = [bedPath(name), bedPath(`${name}.installed`)];
  const recipe = createHash("sha256")
    .update(readFileSync(fileURLToPath(import.meta.url)))
    .digest("hex");
  if (existsSync(receipt) && readFileSync(receipt, "utf8") === recipe) return;
  console.error(`Building ${name} for the test bed`);
  for (const path of [receipt, folder]) rmSync(path, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  build(folder);
  writeFileSync(receipt, recipe);
}

/** A root without Docker, and with an apt repository from which it can be installed. */
function buildBareRoot(root) {
  const fetchDocker = `mkdir -p "$1/srv/packages/partial" && chroot "$1" apt-get install --yes --download-only --no-install-recommends -o Dir::Cache::archives=/srv/packages docker.io`;
  const options = ["--variant=minbase", `--include=${GUEST_PACKAGES}`, `--customize-hook=${fetchDocker}`];
  run("mmdebstrap", [...options, "bookworm", root, "http://deb.debian.org/debian"]);
  const packages = join(root, "srv/packages");
  writeFileSync(join(packages, "Packages"), run("apt-ftparchive", ["packages", "."], packages));
  for (const [path, text] of Object.entries(GUEST_FILES)) {
    rmSync(join(root, path), { force: true });
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
}

function buildDockerRoot(root) {
  run("cp", ["-a", `${bedPath("bare-root")}/.`, root]);
  const install = "apt-get update && apt-get install --yes --no-install-recommends docker.io";
  run("unshare", ["--net", "chroot", root, "sh", "-c", install]);
}

function unpackServers(folder) {
  run("apt-get", ["update"]);
  run("apt-get", ["download", ...SERVERS], folder);
  for (const file of readdirSync(folder)) run("dpkg", ["--extract", file, "."], folder);
}

export function installBed() {
  const missing = Object.entries(HOST_PACKAGES).flatMap(([program, name]) => (onPath(program) ? [] : name));
  if (missing.length > 0) {
    console.error(`Installing ${missing.join(", ")} with apt`);
    run("apt-get", ["update"]);
    run("apt-get", ["install", "--yes", "--no-install-recommends", ...missing]);
  }
  mkdirSync(tools, { recursive: true });
  cached("servers", unpackServers);
  cached("bare-root", buildBareRoot);
  cached("docker-root", buildDockerRoot);
}
