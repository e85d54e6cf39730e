"""Puts on the volume what send_files.py has sent. That arrives on descriptor 3, once this has printed a line."""
import hashlib, json, os, signal

from docker_api import containers_by_api, role_of, run, running_pid
from image_files import unpack
from volume_folders import about_folder, discard, fit_to_image, is_copy_from, is_provisional, put_in_place, staging_on
from volume_state import LAYOUT, MOUNT_POINT, Fault, assert_mounted, folder_of, read_json

# This holds the machine's lock, so it must not wait for ever for a runner that has gone.
SILENCE_LIMIT_S = 120


def cut_off(*_):
    raise Fault("volume", "the files from the old machine did not arrive whole")


def receive(read_from, *length):
    signal.alarm(SILENCE_LIMIT_S)
    received = read_from(*length)
    signal.alarm(0)
    return received


def receive_line(stream):
    line = receive(stream.readline)
    return json.loads(line) if line.endswith(b"\n") else cut_off()


def receive_chunks(stream):
    digest = hashlib.sha256()
    for length in iter(lambda: receive_line(stream), 0):
        chunk = receive(stream.read, length)
        digest.update(chunk)
        yield chunk
    if receive_line(stream) != digest.hexdigest():
        cut_off()


def receive_path(header, chunks, layout):
    path = header["path"]
    kept = next((one for one in layout["paths"] if one["path"] == path), None)
    if not kept:
        raise Fault("volume", "its containers were made without %s" % path)
    folder = folder_of(MOUNT_POINT, path)
    # A repeat must not undo the migration. The copy is out of date once the old containers have run again.
    stamp = {"from": header["origin"], "to": next(one["Id"] for one in containers_by_api() if role_of(one) == "app")}
    if about_folder(folder).get("carried") == stamp:
        for _ in chunks:
            pass
    elif os.path.isdir(folder) and not is_provisional(folder):
        raise Fault("other-data", "the volume already has data at %s, and the old machine has its own" % path)
    elif any(running_pid(one) for one in containers_by_api() if role_of(one) != "proxy"):
        raise Fault("volume", "its containers already run, so the files at %s cannot be replaced" % path)
    else:
        # The volume may have no room for two copies.
        if is_copy_from(folder, header["origin"]):
            discard(MOUNT_POINT, folder)
        with staging_on(MOUNT_POINT) as staging:
            os.mkdir(staging + "/new/files")
            unpack(chunks, staging + "/new/files")
            put_in_place(MOUNT_POINT, staging, path, {"user": header["user"], "carried": stamp})
    fit_to_image(MOUNT_POINT, kept, layout["image"])


def main():
    assert_mounted()
    signal.signal(signal.SIGALRM, cut_off)
    print("ready", flush=True)
    with open(3, "rb") as stream:
        for header in iter(lambda: receive_line(stream), None):
            receive_path(header, receive_chunks(stream), read_json(LAYOUT))


run(main)
