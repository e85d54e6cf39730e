// What the test bed needs, installed once and kept in .tools. It imports only Node's own modules.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { installDependencies, root as repository, runOrExit } from "../../../scripts/set-up.js";
import { installCommand, installTool, onPath } from "../../../scripts/tools.js";
import { installAppRoots } from "./app-roots.js";
import { bedPath, cached, run } from "./cache.js";
import { installCurrentRoots } from "./current-roots.js";
import { installDiskTools } from "./disk-tools.js";
import { installDnfRoot } from "./dnf-root.js";

const tools = join(repository, ".tools");

export { bedPath };
export const APP_SOURCE = join(repository, "test/real/app/app.py");

/** Programs of the host, with the Debian package of each. */
const HOST_PACKAGES = {
  mmdebstrap: "mmdebstrap",
  "systemd-nspawn": "systemd-container",
  "apt-ftparchive": "apt-utils",
  ip: "iproute2",
  ssh: "openssh-client",
};

/** Servers are unpacked and not installed, which would start them on the host's network. */
const UNPACKED = ["pebble", "docker-registry", "busybox-static"];

const GUEST_PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "cloud-init", "python3", "iproute2", "curl", "ca-certificates"],
  ...["openssh-server", "sudo", "procps"],
];

/** What a guest can install, from a repository on its own disk. */
const INSTALLABLE = ["docker.io", "nodejs", "nftables", "ufw"];

/** A Debian 12 root without Docker, and with an apt repository from which it can be installed. */
function buildBareRoot(root) {
  const download = `apt-get install --yes --download-only --no-install-recommends -o Dir::Cache::archives="$1/srv/packages" ${INSTALLABLE.join(" ")}`;
  const options = [
    ...["--variant=apt", `--include=${GUEST_PACKAGES}`, "--dpkgopt=force-unsafe-io"],
    ...["doc", "man", "locale", "info"].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
    `--customize-hook=mkdir -p "$1/srv/packages/partial" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG ${download}`,
  ];
  // Its mounts then end with it, even if it is killed.
  run("unshare", ["--mount", "mmdebstrap", ...options, "bookworm", root, "http://deb.debian.org/debian"]);
  const packages = join(root, "srv/packages");
  writeFileSync(join(packages, "Packages"), run("apt-ftparchive", ["packages", "."], { cwd: packages }));
  writeFileSync(join(root, "etc/apt/sources.list"), "deb [trusted=yes] file:/srv/packages ./\n");
}

function buildDockerRoot(root) {
  run("cp", ["-a", `${bedPath("bare-root")}/.`, root]);
  const install = "apt-get update && apt-get install --yes --no-install-recommends docker.io nftables";
  run("unshare", ["--net", "--pid", "--fork", "chroot", root, "sh", "-c", install]);
}

function unpackServers(folder) {
  run("apt-get", ["download", ...UNPACKED], { cwd: folder });
  for (const file of readdirSync(folder)) run("dpkg", ["--extract", file, "."], { cwd: folder });
}

const appImports = () =>
  readFileSync(APP_SOURCE, "utf8")
    .match(/^import .*/gm)
    .join("\n");

/** An image's layer with a shell, and with as much of the guests' Python as the app imports. */
function buildRuntime(folder) {
  const inRoot = (...words) => run("chroot", [bedPath("bare-root"), ...words]);
  const list = `for m in list(sys.modules.values()): print(getattr(m, "__file__", ""), getattr(m, "__cached__", ""))`;
  const program = `import sys\nsys.modules["ssl"] = None\n${appImports()}\n${list}`;
  const files = ["/usr/bin/python3", ...inRoot("python3", "-ISc", program).match(/\/\S+/g)];
  const libraries = inRoot("ldd", ...files.filter((file) => !/\.pyc?$/.test(file))).match(/\/\S+(?= \()/g);
  const tree = join(folder, "tree");
  for (const path of ["bin", "tmp"]) mkdirSync(join(tree, path), { recursive: true });
  const paths = [...new Set([...files, ...libraries])].map((path) => path.slice(1));
  run("cp", ["--parents", "--dereference", "--preserve=timestamps", ...paths, tree], { cwd: bedPath("bare-root") });
  run("cp", [bedPath("servers/bin/busybox"), join(tree, "bin")]);
  run("chroot", [tree, "/bin/busybox", "--install", "-s", "/bin"]);
  run("tar", ["-cf", "../layer.tar", "."], { cwd: tree });
  rmSync(tree, { recursive: true });
}

/** Debian's packages for each layer of stock.ts, and the paths that the layer takes of them and of the guests' root. */
const STOCK = {
  django: {
    packages: [
      "gunicorn",
      "tzdata",
      ...["django", "asgiref", "sqlparse", "tz", "gunicorn"].map((name) => `python3-${name}`),
    ],
    own: [
      "usr/bin",
      "usr/lib/python3",
      ...["tzdata.zi", "zone.tab", "zone1970.tab", "iso3166.tab", "UTC"].map((name) => `usr/share/zoneinfo/${name}`),
    ],
    guests: ["usr/lib/python3.11", "usr/lib/python3/dist-packages/pkg_resources"],
  },
  git: { packages: ["git"], own: ["usr/bin/git"], guests: [] },
  inits: {
    packages: ["tini", "dumb-init"],
    own: ["usr/bin/tini", "usr/bin/dumb-init"],
    guests: ["usr/bin/dash", "usr/bin/bash"],
  },
};

/** Each layer lies on the runtime's, and has the libraries that its programs need. */
function buildStock(folder) {
  const [root, unpacked, tree] = [bedPath("bare-root"), join(folder, "unpacked"), join(folder, "tree")];
  const copy = (paths, cwd) => paths.length > 0 && run("cp", ["-RLp", "--parents", ...paths, tree], { cwd });
  for (const [name, { packages, own, guests }] of Object.entries(STOCK)) {
    for (const path of [unpacked, tree]) mkdirSync(path);
    run("apt-get", ["download", ...packages], { cwd: unpacked });
    for (const file of readdirSync(unpacked)) run("dpkg", ["--extract", file, "."], { cwd: unpacked });
    const unused = "-path */django/contrib/* -prune -o -path */conf/locale/*/* ! -path */en/* -o -xtype l";
    run("rm", ["-rf", ...run("find", [".", "(", ...unused.split(" "), ")"], { cwd: unpacked }).split("\n")], {
      cwd: unpacked,
    });
    copy(own, unpacked);
    const ofGuests = run("tar", ["-c", ...guests, "-T", "/dev/null"], { cwd: root, encoding: "buffer" });
    run("tar", ["-x"], { cwd: tree, input: ofGuests });
    const programs = run("find", [tree, "-type", "f", "(", "-name", "*.so", "-o", "-path", "*/bin/*", ")"]);
    const needed = run("sh", ["-c", "xargs ldd || true"], { input: programs }).match(/(?<==> \/)\S+/g);
    copy(
      [
        ...new Set([
          ...needed,
          ...["resolv.so.2", "dl.so.2", "pthread.so.0"].map((end) => `${dirname(needed[0])}/lib${end}`),
        ]),
      ],
      root,
    );
    // Without bytecode, Python would compile Django at each start.
    if (name === "django")
      run("env", [
        `PYTHONHOME=${root}/usr`,
        join(root, "usr/bin/python3"),
        "-B",
        "-m",
        "compileall",
        "-qq",
        "-s",
        tree,
        "-p",
        "/",
        join(tree, "usr/lib/python3"),
      ]);
    run("tar", ["-cf", `../${name}.tar`, "."], { cwd: tree });
    for (const path of [unpacked, tree]) rmSync(path, { recursive: true });
  }
}

function installHostPackages() {
  const missing = Object.entries(HOST_PACKAGES).flatMap(([program, name]) => (onPath(program) ? [] : name));
  if (missing.length > 0 || !existsSync(bedPath("stock.installed"))) run("apt-get", ["update"]);
  if (missing.length === 0) return;
  console.error(`Installing ${missing.join(", ")} with apt`);
  run("apt-get", ["install", "--yes", "--no-install-recommends", ...missing]);
}

/** They run side by side, each in a process of its own. */
const JOBS = {
  debian() {
    installHostPackages();
    const servers = cached("servers", unpackServers, UNPACKED);
    const bare = cached("bare-root", buildBareRoot, [GUEST_PACKAGES, INSTALLABLE]);
    cached("docker-root", buildDockerRoot, bare);
    cached("runtime", buildRuntime, [servers, bare, appImports()]);
    cached("stock", buildStock, [bare, JSON.stringify(STOCK)]);
    installDiskTools();
    installDnfRoot(bare);
    installCurrentRoots();
    installAppRoots(["postgres", "django"]);
  },
  conda() {
    for (const tool of ["pulumi", "moto", "caddy", "redis", "gitea", "aws-provider"])
      if (!installTool(tool)) throw new Error(`${tool} is missing. Install it with: ${installCommand(tool).join(" ")}`);
  },
  npm() {
    installDependencies();
    runOrExit("npm", ["run", "--silent", "bundle"]);
  },
};

const self = fileURLToPath(import.meta.url);

/** With every job, it also installs the npm dependencies and bundles the CLI. Another run that is installing is waited for. */
export async function installBed(jobs = Object.keys(JOBS)) {
  mkdirSync(join(tools, "real"), { recursive: true });
  const start = (job) => spawn("flock", [bedPath(`${job}.lock`), process.execPath, self, job], { stdio: "inherit" });
  const ends = await Promise.all(jobs.map((job) => once(start(job), "exit")));
  if (ends.some(([code]) => code !== 0)) throw new Error("The test bed could not be installed.");
}

if (process.argv[1] === self) JOBS[process.argv[2]]();
