"""Where a machine keeps what it knows about the volume.

Containers bind folders under IN_USE, which is a link to the mounted volume or to the rehearsal's scratch folder. The link is in
/run, so a reboot removes it, and Docker refuses to start a container whose bind has no source.
"""
import contextlib, errno, glob, hashlib, json, os, re, subprocess

from docker_api import Failure, read, request

# The paths, and the image's user. Only a release that has a volume has this file.
LAYOUT = "/etc/cutover/volume.json"
# The device's paths are in one of these two files. Only with the first does a reboot mount the volume.
HELD, RELEASED = "/etc/cutover/volume-held", "/etc/cutover/volume-released"
# It is there once this release has admitted visitors to the volume.
SERVED = "/etc/cutover/volume-served"

VOLUME_RUN = "/run/cutover-volume"
MOUNT_POINT, IN_USE = VOLUME_RUN + "/disk", VOLUME_RUN + "/in-use"
# After a reboot, the first is there until the containers have been started, and the second says why the volume is not mounted.
RETURNING, TROUBLE = VOLUME_RUN + "/returning", VOLUME_RUN + "/trouble"
SCRATCH = "/var/lib/cutover-scratch"


class Fault(Failure):
    """A failure that runner.ts turns into an error of this kind. `phrase` is its message, and `details` are its last lines."""

    def __init__(self, kind, phrase, details=""):
        super().__init__("%s\nfault %s" % (details.strip(), json.dumps({"kind": kind, "message": phrase})))
        self.phrase = phrase


def call(*words, allow=(0,)):
    """Runs a program, and returns its exit code and its output."""
    done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = done.stdout.decode("utf-8", "replace")
    if allow and done.returncode not in allow:
        raise Fault("volume", "`%s` failed on the volume, with exit code %d" % (words[0], done.returncode), said)
    return done.returncode, said


def as_file_name(text):
    """Python 3.6 takes the names of files for ASCII here."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


def remove_file(path):
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def sync_folder(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def rename_durably(old, new):
    os.rename(old, new)
    sync_folder(os.path.dirname(new))


def write_durably(path, text):
    """It writes nothing if the file has that text already, since the disk may be full."""
    if os.path.exists(path) and read(path) == text:
        return
    with open(path + ".new", "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    rename_durably(path + ".new", path)


def read_json(path):
    """None if there is no such file."""
    try:
        with open(path, encoding="utf-8") as file:
            return json.load(file)
    except FileNotFoundError:
        return None


def folder_of(root, path):
    """A path's folder on the volume. Its "files" are what the containers see. Volumes in use have these names."""
    words = "-".join(re.findall(r"[A-Za-z0-9]+", path))[:100]
    return "%s/paths/%s-%s" % (root, words, hashlib.sha256(path.encode()).hexdigest()[:12])


def is_in_use(root):
    return os.path.isdir(IN_USE + "/paths") and os.readlink(IN_USE) == root


def put_in_use(root):
    if not is_in_use(root):
        os.makedirs(VOLUME_RUN, exist_ok=True)
        remove_file(IN_USE)
        os.symlink(root, IN_USE)


def assert_mounted():
    if not is_in_use(MOUNT_POINT):
        raise Fault("volume", "the volume is not mounted on its machine")


def is_read_only():
    """After an error, newer kernels refuse writes without marking the mount. So this also opens a file for one, and writes nothing."""
    try:
        for path in glob.glob(MOUNT_POINT + "/paths/*/about.json"):
            os.close(os.open(path, os.O_WRONLY))
    except OSError as error:
        if error.errno in (errno.EROFS, errno.EIO):
            return True
    return bool(os.statvfs(MOUNT_POINT).f_flag & os.ST_RDONLY)


@contextlib.contextmanager
def minding_space(root):
    """A lack of space under `root` is a full volume, unless that is the scratch folder."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOSPC and root == MOUNT_POINT:
            raise Fault("full", "the volume is full")
        raise


def volume_mounts():
    """Docker's `Mounts` for a container of the app's image."""
    layout = read_json(LAYOUT)
    if not layout:
        return []
    if not is_in_use(SCRATCH):
        assert_mounted()
    return [
        {"Type": "bind", "Source": folder_of(IN_USE, kept["path"]) + "/files" + inner, "Target": place}
        for kept in layout["paths"]
        for place, inner in kept["binds"].items()
    ]


def is_on_volume(mount):
    return mount["Source"].startswith(IN_USE + "/")


def uses_volume(container):
    return any(map(is_on_volume, container["Mounts"]))


def set_restart_policy(container, name):
    request("POST", "containers/%s/update" % container, {"RestartPolicy": {"Name": name}}, allow=[404])


def describe_volume():
    """See `volume` in inspection.ts. None on a release without a volume."""
    if not os.path.exists(LAYOUT):
        return None
    trouble = read(TROUBLE)
    if is_in_use(SCRATCH):
        return {"state": "rehearsing"}
    if is_in_use(MOUNT_POINT) and (trouble or not os.path.exists(RETURNING)):
        if is_read_only():
            return {"state": "read-only"}
        space = os.statvfs(MOUNT_POINT)
        return {"state": "mounted", "freeKibibytes": space.f_bavail * space.f_frsize // 1024}
    if not os.path.exists(HELD):
        return {"state": "scratch-gone" if os.path.exists(SCRATCH) else "let-go"}
    was_unmounted = os.path.islink(IN_USE) and not os.path.exists(RETURNING)
    return {"state": "missing", "trouble": trouble} if trouble or was_unmounted else {"state": "returning"}
