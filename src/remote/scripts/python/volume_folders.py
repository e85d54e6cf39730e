"""The folders on the volume, one for each path: seeding them, replacing them, and handing them to another user.

A folder has the app's "files", "about.json", and the mark "provisional" until visitors have been admitted to it. It is put
together under "staging", and gets its name only when it is whole and on the disk.
"""
import contextlib, glob, json, os, shutil

from image_files import copy_from_image, reading_image
from volume_state import SCRATCH, Fault, as_file_name, call, folder_of, minding_space, read_json
from volume_state import remove_file, rename_durably, sync_folder, write_durably

RESERVE_BYTES = 1 << 20


def remove_tree(folder):
    if os.path.lexists(folder):
        shutil.rmtree(folder)


def owner_of(path):
    found = os.lstat(path)
    return [found.st_uid, found.st_gid]


def everything_in(folder):
    """The folder itself and all that is under it. No link is followed."""

    def fail(error):
        raise error

    yield folder
    for parent, folders, files in os.walk(folder, onerror=fail):
        for name in folders + files:
            yield os.path.join(parent, name)


def is_real_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


@contextlib.contextmanager
def staging_on(root):
    staging = root + "/staging"
    remove_tree(staging)
    try:
        with minding_space(root):
            for folder in root + "/paths", staging + "/work", staging + "/new":
                os.makedirs(folder, exist_ok=True)
            yield staging
    finally:
        remove_tree(staging)


def sync_disk(root):
    # The scratch folder is not meant to outlast a reboot.
    if root != SCRATCH:
        call("sync", "--file-system", root)


def is_provisional(folder):
    return os.path.exists(folder + "/provisional")


def make_permanent(folder):
    remove_file(folder + "/provisional")
    sync_folder(folder)


def about_folder(folder):
    return read_json(folder + "/about.json") or {}


def is_seed_of_another(folder, release):
    """Such a folder has only another image's files, and what a release that no visitor reached has made of them."""
    return is_provisional(folder) and about_folder(folder).get("seededFor") not in (None, release)


def is_copy_from(folder, origin):
    """Whether it is a provisional copy from these very containers, which therefore still have the data."""
    sources = about_folder(folder).get("carried", {}).get("from", [])
    return is_provisional(folder) and [one for one, _ in sources] == [one for one, _ in origin]


def discard(root, folder):
    """It is moved away first, since a folder that was half removed could have lost its mark, and look permanent."""
    remove_tree(root + "/staging")
    rename_durably(folder, root + "/staging")
    remove_tree(root + "/staging")


def data_beside(root, paths):
    """The other paths at which visitors may have written. A folder that does not name its path is given by its own name."""
    folders = set(glob.glob(root + "/paths/*")) - {folder_of(root, path) for path in paths}
    return [about_folder(one).get("path") or os.path.relpath(one, root) for one in sorted(folders) if not is_provisional(one)]


def put_in_place(root, staging, path, about):
    """Makes the staged files a path's provisional folder, in place of any provisional one."""
    folder = folder_of(root, path)
    write_durably(staging + "/new/about.json", json.dumps(dict(about, path=path)))
    write_durably(staging + "/new/provisional", "")
    sync_disk(root)
    if is_provisional(folder):
        os.rename(folder, staging + "/old")
    rename_durably(staging + "/new", folder)


def give_if_empty(folder, user):
    """Docker makes the folder of a VOLUME for root if the image lacks it, so one without files counts as lacking."""
    if is_real_folder(folder) and all(map(is_real_folder, everything_in(folder))):
        for path in everything_in(folder):
            if owner_of(path)[0] == 0:
                os.lchown(path, *user)


def seed(root, kept, image_user, release=None):
    """Returns who writes to the folder. For an image that starts as root, and may drop its privileges, that is the folder's owner."""
    with staging_on(root) as staging:
        files = staging + "/new/files"
        copy_from_image(kept["target"], staging + "/work", files)
        user = image_user if image_user[0] or not owner_of(files)[0] else owner_of(files)
        for inner in [""] + kept["inner"]:
            give_if_empty(files + as_file_name(inner), user)
        put_in_place(root, staging, kept["path"], {"user": user, "seededFor": release})
    return user


def seed_inner(root, kept, image):
    """An image's VOLUME under a path is a bind of its own, so its folder must exist, and must be no link to the machine's files."""
    for inner in kept["inner"]:
        place = folder_of(root, kept["path"]) + "/files" + as_file_name(inner)
        if not os.path.lexists(place):
            with reading_image(image), staging_on(root) as staging:
                copy_from_image(kept["target"] + inner, staging + "/work", staging + "/files")
                give_if_empty(staging + "/files", kept["user"])
                sync_disk(root)
                rename_durably(staging + "/files", place)
        if not is_real_folder(place):
            raise Fault("image", "the image declares a VOLUME at or under %s, which is no folder on the volume" % (kept["path"] + inner))


def hand_over(folder, user):
    """Gives `user` the files of those who wrote to the folder before. Anybody else's files keep their owner.

    An image that starts as root may run as anybody. It gets the files back as it left them, or as they are if it is new.
    """
    about = read_json(folder + "/about.json")
    last = about["user"]
    if last == user:
        return
    if last and last[0] == 0:
        about["ownerUnderRoot"] = owner_of(folder + "/files")
    heir = user if user[0] else about.get("ownerUnderRoot")
    former = {tuple(one) for one in about.get("formerUsers", []) + [last, heir, about.get("ownerUnderRoot")] if one}
    # If this is cut off, the next user takes the files of both.
    about.update(user=None, formerUsers=sorted(former))
    write_durably(folder + "/about.json", json.dumps(about))
    uids, gids = zip(*former)
    for path in everything_in(folder + "/files") if heir else []:
        uid, gid = owner_of(path)
        if uid in uids:
            os.lchown(path, heir[0], heir[1] if gid in gids else gid)
    sync_disk(folder)
    write_durably(folder + "/about.json", json.dumps(dict(about, user=user)))


@contextlib.contextmanager
def using_reserve(root):
    """Frees some space meanwhile, so that a volume which an app has filled can still go back to an earlier release."""
    remove_file(root + "/reserve")
    try:
        yield
    finally:
        with contextlib.suppress(OSError), open(root + "/reserve", "wb") as file:
            os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)


def fit_to_image(root, kept, image):
    with using_reserve(root):
        with minding_space(root):
            hand_over(folder_of(root, kept["path"]), kept["user"])
        seed_inner(root, kept, image)
