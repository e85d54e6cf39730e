// What would be lost with a machine: declared volumes, database files, and commands that still run.
import * as z from "zod";
import type { Holdings } from "../contracts/remote.js";
import { plainPath } from "../system/plain-path.js";
import { sh } from "../system/sh.js";
import { python } from "./python.js";

/** Defines `database_of`, which names the database that a file belongs to, or gives None. */
const RECOGNITION = String.raw`
# By offset. The size of these files is a multiple of 512, so most other files need not be opened.
PAGED = [
    (0, b"SQLite format 3\0"),
    (8, b"DUCK"),
    (16, b"\xed\xda\x0c\xed"),  # bbolt
    (16, b"\xde\xc0\xef\xbe"),  # LMDB
    (12, b"\x62\x31\x05\x00"),  # Berkeley DB, as a tree
    (12, b"\x61\x15\x06\x00"),  # Berkeley DB, as a hash
    (0, b"\xcf\x9a\x57\x13"),  # GDBM
    (0, b"H:2,"),  # H2
    (0, b"redb\x1a\x0a"),
    (32, b"** This is a LiteDB file **"),
]
# The end of a path, and the start of the content.
NAMED = {
    "-wal": b"\x37\x7f\x06",  # What SQLite has not yet written to the file itself
    ".sqlite": b"",  # An encrypted one has no signature
    ".sqlite3": b"",
    ".rdb": (b"REDIS", b"VALKEY"),
    ".aof": (b"REDIS", b"VALKEY", b"*"),
    "/CURRENT": b"MANIFEST-",  # LevelDB, RocksDB
    "/WiredTiger": b"WiredTiger",  # MongoDB
    "/global/pg_control": b"",
    "/ibdata1": b"",  # MySQL
}
ENDINGS = tuple(NAMED)
CACHES = re.compile(
    r"/(cert[89]|key[34]|secmod)\.db$|/\.(cache|parcel-cache|mypy_cache)/"
    r"|^/var/cache/(apt|debconf|dnf|fontconfig|man|yum)/|^/(var/lib|usr/lib/sysimage)/(dnf|rpm|yum)/"
)

def database_of(path, size, read_start):
    if size == 0 or size % 512 and not path.endswith(ENDINGS) or CACHES.search(path):
        return None
    start = read_start()
    if any(start.startswith(signature, offset) for offset, signature in PAGED):
        return path
    if any(path.endswith(ending) and start.startswith(NAMED[ending]) for ending in NAMED):
        return re.sub(r"-wal$", "", path)
`;

/** It reads the folders in which Docker keeps a container's changes and its volumes, so an image's size does not matter. */
const PROGRAM = String.raw`${RECOGNITION}
import calendar, filecmp, itertools, subprocess, tarfile

LIMIT_S = 15
DEADLINE = time.monotonic() + LIMIT_S
LONGEST_COMPARED = 64 << 20
LONGEST_LIST = 200000
LONGEST_START_S = 30

def in_time(items):
    for item in items:
        if time.monotonic() > DEADLINE:
            raise Failure("The containers have more files than can be searched for databases in %d s." % LIMIT_S)
        yield item

def seconds_at(text):
    return calendar.timegm(time.strptime(text[:19], "%Y-%m-%dT%H:%M:%S"))

def layers_of(container):
    """The folder with its changes, and then those of its image. Empty where Docker keeps them in some other way."""
    root = docker_root()
    own = read("%s/image/overlay2/layerdb/mounts/%s/mount-id" % (root, container["Id"]))
    if own:
        lower = read("%s/overlay2/%s/lower" % (root, own)).split(":")
        return ["%s/overlay2/%s" % (root, folder) for folder in [own + "/diff"] + lower]
    # The store of containerd, which is the default since Docker 29. This only prints a mount command.
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["ctr", "--timeout", "3s", "--connect-timeout", "1s", "-n", "moby", "snapshots", "mounts", "/mnt", container["Id"]]
        said = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=4, universal_newlines=True)
        options = dict(re.findall(r"(upperdir|lowerdir)=([^,\s]+)", said))
        if len(options) == 2:
            return [options["upperdir"]] + options["lowerdir"].split(":")
    return []

def start_of(file):
    # The app may have put a link or a pipe in its place by now.
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as opened:
        return opened.read(64) or b""

def is_as_shipped(file, path, image):
    """Opening a file for writing copies it out of the image, with its time, even if nothing is then written."""
    shipped = next((layer + path for layer in image if os.path.lexists(layer + path)), None)
    if not shipped:
        return False
    now, then = os.lstat(file), os.lstat(shipped)
    if now.st_size != then.st_size or os.path.islink(shipped):
        return False
    return int(now.st_mtime) == int(then.st_mtime) or now.st_size < LONGEST_COMPARED and filecmp.cmp(file, shipped, False)

def databases_in(folder, place, is_shipped):
    """place is where the container sees the folder. Files may go while they are being looked at."""
    folders = [(folder, place.rstrip("/"))]
    while folders:
        folder, place = folders.pop()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for entry in in_time(os.scandir(folder)):
                path = place + "/" + entry.name
                with contextlib.suppress(FileNotFoundError):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append((entry.path, path))
                    elif entry.is_file(follow_symlinks=False):
                        database = database_of(path, entry.stat().st_size, lambda: start_of(entry.path))
                        if database and not is_shipped(entry.path, path):
                            yield database

def databases_in_export(container, made_at):
    """The slow way, which works with any storage driver."""
    if not is_docker_running():
        raise Failure("Docker is not running, and the files of its containers cannot be read without it.")
    with tarfile.open(fileobj=request("GET", "containers/%s/export" % container["Id"]), mode="r|") as archive:
        for member in in_time(archive):
            if member.isfile() and member.mtime >= made_at:
                yield database_of("/" + member.name, member.size, lambda: archive.extractfile(member).read(64))

def databases_of(container):
    layers, made_at = layers_of(container), seconds_at(container["Created"])

    def is_shipped(file, path):
        return is_as_shipped(file, path, layers[1:]) if layers else os.lstat(file).st_mtime < made_at

    yield from databases_in(layers[0], "/", is_shipped) if layers else filter(None, databases_in_export(container, made_at))
    for mount in container["Mounts"]:
        yield from databases_in(mount["Source"], mount["Destination"], is_shipped)

def shortened(paths):
    """Of a very long list it keeps the first few in each folder, so that scratch on one folder cannot hide another."""
    depth = max([path.count("/") for path in paths] + [0])
    while depth and len(json.dumps(paths)) > LONGEST_LIST:
        groups = itertools.groupby(paths, lambda path: path.split("/")[:-1][:depth])
        paths, depth = [path for _, group in groups for path in itertools.islice(group, 5)], depth - 1
    return paths

def has_run(container):
    return not container["State"]["StartedAt"].startswith("0001")

def is_command(container):
    is_starting = not has_run(container) and time.time() - seconds_at(container["Created"]) < LONGEST_START_S
    return role_of(container) == "exec" and bool(running_pid(container) or is_starting and not container["State"]["Error"])

def main():
    try:
        found = containers_by_api() if is_docker_running() else containers_on_disk()
    except Failure:
        found = containers_on_disk()
    writers = [one for one in found if role_of(one) in ("app", "worker") and has_run(one)]
    databases = {os.fsencode(path).decode("utf-8", "replace") for one in writers for path in databases_of(one)}
    print(json.dumps({
        "volumes": next((one["Config"].get("Volumes") for one in found if role_of(one) == "app"), None),
        "databases": shortened(sorted(databases)),
        "commands": sum(map(is_command, found)),
    }))
`;

export const FIND_HOLDINGS = python(PROGRAM);

const volumes = z
  .record(z.string(), z.unknown())
  .nullable()
  .transform((declared) => [...new Set(Object.keys(declared ?? {}).map(plainPath))].sort());

const holdings = z.object({ volumes, databases: z.array(z.string()), commands: z.number() });

export function holdingsIn(output: string): Holdings {
  return holdings.parse(JSON.parse(output));
}

/** Newer versions of Docker leave the key out where there are none, so this asks for all that is around it. */
export function describeImage(image: string): string {
  return sh`docker image inspect --format '{{json .Config}}' ${image}`;
}

export function volumesIn(output: string): string[] {
  return z.object({ Volumes: volumes.prefault(null) }).parse(JSON.parse(output)).Volumes;
}
