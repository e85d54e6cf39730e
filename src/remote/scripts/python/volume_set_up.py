"""Prepares a machine for a release that has a volume, before its containers are made."""
import itertools, json, os, shutil, stat, sys

from docker_api import get
from image_files import declared_volumes, ids_of, reading_image, real_path_in_image, text_in_image
from schema_files import find_schema_file
from volume_folders import everything_in, is_real_folder, seed, seed_inner
from volume_state import LAYOUT, SCRATCH, Fault, as_file_name, call, folder_of, remove_file, sync_folder, write_durably

NEEDED_PROGRAMS = ("blkid", "e2fsck", "mkfs.ext4", "resize2fs", "tar")
AUTOMOUNT_RULE = "/etc/udev/rules.d/99-digitalocean-automount.rules"
BOOT_PROGRAM = "/etc/cutover/volume-boot.py"
UNITS = "/etc/systemd/system"
UNIT = """[Unit]
Description=Mount cutover's volume, and start the containers that need it
After=docker.service
StartLimitIntervalSec=0

[Service]
ExecStart=%s -IS %s
UMask=0077
Restart=on-failure
RestartSec=2
"""


def assert_programs():
    missing = [program for program in NEEDED_PROGRAMS if not shutil.which(program)]
    if missing:
        raise Fault("tools", "its machine lacks %s, which a volume needs" % " and ".join(missing))


def replace_with_link(path, target):
    if os.path.islink(path) and os.readlink(path) == target:
        return False
    os.makedirs(os.path.dirname(path), exist_ok=True)
    remove_file(path)
    os.symlink(target, path)
    sync_folder(os.path.dirname(path))
    return True


def disable_automount():
    """DigitalOcean's rule would mount the volume under /mnt as soon as it is attached."""
    if replace_with_link(AUTOMOUNT_RULE, "/dev/null") and shutil.which("udevadm"):
        call("udevadm", "control", "--reload", allow=None)


def install_boot_unit(program):
    """Nothing waits for the unit, so a missing volume cannot hold up the boot. systemd first reads it at the next one."""
    write_durably(BOOT_PROGRAM, program)
    write_durably(UNITS + "/cutover-volume.service", UNIT % (sys.executable, BOOT_PROGRAM))
    os.chmod(UNITS + "/cutover-volume.service", 0o644)
    replace_with_link(UNITS + "/multi-user.target.wants/cutover-volume.service", "../cutover-volume.service")


def is_within(path, folder):
    return (path + "/").startswith(folder.rstrip("/") + "/")


def binds_for(target, declared):
    """Each bind's place in the container, with its folder under the path's own.

    Docker gives an image's VOLUME an anonymous volume unless something is mounted under that very name. The folders on the way
    there are mounted too, so that the app cannot put a link in the place of one.
    """
    within = {name: real[len(target):] for name, real in declared.items() if is_within(real, target)}
    ways = [inner.split("/") for inner in within.values()]
    inners = {"/".join(way[:length]) for way in ways for length in range(2, len(way) + 1)}
    return {target: "", **{target + inner: inner for inner in inners}, **within}


def place_paths(paths, declared):
    """`declared` has the real path of each VOLUME, by its name."""
    placed = []
    for path in paths:
        target, is_file = real_path_in_image(path)
        if is_file:
            raise Fault("image", "the image has a file at %s, where the volume's path %s needs a folder" % (target, path))
        if target == "/" or any(is_within(target, one["target"]) or is_within(one["target"], target) for one in placed):
            raise Fault("image", "a link in the image leads %s to %s, which overlaps another of the volume's paths" % (path, target))
        binds = binds_for(target, declared)
        placed.append({"path": path, "target": target, "binds": binds, "inner": sorted(set(binds.values()) - {""})})
    return placed


def program_places(config):
    """The image's working folder, and what its command names before the first option, as in `node /app/server.js`."""
    words = itertools.takewhile(lambda word: not word.startswith("-"), (config.get("Entrypoint") or []) + (config.get("Cmd") or []))
    folder = config.get("WorkingDir") or "/"
    return [folder] + [os.path.join(folder, word) for word in words if "/" in word]


def has_content(path):
    found = map(os.lstat, everything_in(path) if is_real_folder(path) else filter(os.path.lexists, [path]))
    return any(stat.S_ISREG(one.st_mode) and one.st_size > 0 for one in found)


def assert_hides_no_program(kept, places, declared):
    """A path is seeded only once, so every later version would run the first one's code. An image's own VOLUME is meant for that."""
    for place in places:
        if is_within(place, kept["target"]) and not any(is_within(place, real) for real in declared.values()):
            if has_content(folder_of(SCRATCH, kept["path"]) + "/files" + as_file_name(place[len(kept["target"]):])):
                raise Fault("program", "the image has its program at %s, so a volume at %s would hide every later version's" % (place, kept["path"]))


def assert_hides_no_schema(kept):
    """Every later migration would find the first image's files there, and so do nothing. A VOLUME would not change that."""
    found = find_schema_file(folder_of(SCRATCH, kept["path"]) + "/files", kept["path"])
    if found:
        raise Fault("schema", "a volume at %s would hide every later version's migrations or schema, since the image has %s" % (kept["path"], found))


def lay_out(image_name, paths, new_paths):
    """Seeds the scratch folder, and notes where the containers get each path."""
    image = get("images/%s/json" % image_name)
    with reading_image(image["Id"]):
        user = ids_of(image["Config"].get("User"), text_in_image)
        declared = {name: real_path_in_image(name)[0] for name in declared_volumes(image["Id"])}
        placed = place_paths(paths, declared)
        programs = [real_path_in_image(place)[0] for place in program_places(image["Config"])]
        for kept in placed:
            kept["user"] = seed(SCRATCH, kept, user)
            assert_hides_no_program(kept, programs, declared)
            # A path that the volume has already cannot be taken back, and going back must not fail here.
            if kept["path"] in new_paths:
                assert_hides_no_schema(kept)
    for kept in placed:
        seed_inner(SCRATCH, kept, image["Id"])
    write_durably(LAYOUT, json.dumps({"image": image["Id"], "user": user, "paths": placed}))
