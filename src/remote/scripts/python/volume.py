"""The calls of volume.ts. The argument is the action, and standard input has its order as JSON."""
import json, os, sys

from docker_api import Failure, containers_by_api, is_docker_running, request, role_of, run
from gate import admit_visitors, await_passed_requests, make_visitors_wait, relay_visitors, turn_visitors_away
from image_files import reading_image
from stopping import stop_all
from volume_device import await_device, mount_device, mounted_number, number_of, release_device
from volume_folders import data_beside, discard, fit_to_image, is_provisional, is_seed_of_another
from volume_folders import make_permanent, remove_tree, seed, sync_disk
from volume_set_up import assert_programs, disable_automount, install_boot_unit, lay_out
from volume_state import HELD, IN_USE, LAYOUT, MOUNT_POINT, RELEASED, RETURNING, SCRATCH, SERVED, TROUBLE, Fault
from volume_state import assert_mounted, call, folder_of, is_in_use, is_read_only, put_in_use, read_json, remove_file
from volume_state import rename_durably, set_restart_policy, write_durably

# An event stream never finishes. What is left after this still has the app's own graceful stop.
REQUESTS_LIMIT_S = 10
DEVICE_LIMIT_S = 60


def drop_scratch():
    remove_file(IN_USE)
    remove_tree(SCRATCH)


def let_go(order):
    if os.path.exists(LAYOUT):
        make_visitors_wait()
        await_passed_requests(order["appAddress"], REQUESTS_LIMIT_S)
    if os.path.exists(HELD):
        rename_durably(HELD, RELEASED)
    # From here on no container that has the paths can start, not even one that `cutover exec` is making.
    for path in IN_USE, RETURNING, TROUBLE:
        remove_file(path)
    cut_short = stop_all("app", "worker", "migration", "exec")
    release_device(read_json(RELEASED) or [])
    drop_scratch()
    return cut_short


def prepare(order):
    """Docker makes a container only if the sources of its binds exist, so there is a scratch folder even without a rehearsal."""
    if order["rehearses"] and os.path.exists(HELD):
        raise Fault("volume", "its machine has the volume, so its app must not start on a scratch disk")
    assert_programs()
    disable_automount()
    let_go(order)
    install_boot_unit(order["bootProgram"])
    lay_out(order["image"], order["paths"], order.get("newPaths", []))
    put_in_use(SCRATCH)
    if order["rehearses"]:
        admit_visitors()
    else:
        make_visitors_wait()


def assert_has_paths(layout, paths):
    """An earlier release may lack a path, as long as no visitor has written there."""
    for path in set(paths) - {kept["path"] for kept in layout["paths"]}:
        if os.path.isdir(folder_of(MOUNT_POINT, path)) and not is_provisional(folder_of(MOUNT_POINT, path)):
            raise Fault("volume", "its containers were made without %s, at which the volume has data" % path)


def assert_leaves_no_data(layout):
    """After a lost store, only the volume knows its paths. A release that has served may be the way back, so it is never refused."""
    others = [] if os.path.exists(SERVED) else data_beside(MOUNT_POINT, [kept["path"] for kept in layout["paths"]])
    if others:
        raise Fault("unlisted", "the volume has data at %s, which the app would start without" % ", ".join(others))


def mount(order):
    layout, devices = read_json(LAYOUT), order["devices"]
    if not layout:
        raise Fault("volume", "its containers were made without the volume")
    device = await_device(devices, DEVICE_LIMIT_S)
    if not device:
        raise Fault("volume", "the volume's device did not show on its machine within %d s" % DEVICE_LIMIT_S, "\n".join(devices))
    if mounted_number() != number_of(device) or is_read_only():
        # A rehearsal was not ended, or a volume was taken away or has had an error while it was mounted.
        if os.path.lexists(IN_USE) or mounted_number():
            let_go(order)
        write_durably(HELD if os.path.exists(HELD) else RELEASED, json.dumps(devices))
        release_device(devices)
        mount_device(device, order["mayFormat"])
    # The data can be served at its old size, so going back must not fail here. `grow` reports what is wrong.
    call("resize2fs", device, allow=None)
    assert_has_paths(layout, order["paths"])
    assert_leaves_no_data(layout)
    for kept in layout["paths"]:
        folder = folder_of(MOUNT_POINT, kept["path"])
        # The release's own seed stays, since its migration does not run twice.
        if kept["path"] in order.get("newPaths", []) and is_seed_of_another(folder, order["release"]):
            discard(MOUNT_POINT, folder)
        if not os.path.isdir(folder):
            with reading_image(layout["image"]):
                seed(MOUNT_POINT, kept, layout["user"], order["release"])
        fit_to_image(MOUNT_POINT, kept, layout["image"])
    put_in_use(MOUNT_POINT)
    if not os.path.exists(HELD):
        rename_durably(RELEASED, HELD)
    for path in RETURNING, TROUBLE:
        remove_file(path)


def grow(order):
    assert_mounted()
    device = await_device(read_json(HELD), DEVICE_LIMIT_S, least_bytes=order["bytes"])
    if not device:
        raise Fault("volume", "its machine did not see the volume's new size within %d s" % DEVICE_LIMIT_S)
    call("resize2fs", device)


def start_app(_):
    # A Docker that has crashed stops its containers when it returns, and may then count them as stopped by hand.
    request("POST", "containers/cutover-proxy/start", allow=[404], timeout=None)
    if os.path.exists(LAYOUT):
        assert_mounted()
        set_restart_policy("cutover-app", "unless-stopped")
    request("POST", "containers/cutover-app/start", timeout=None)


def admit(_):
    layout = read_json(LAYOUT)
    if layout and not is_in_use(SCRATCH):
        assert_mounted()
        # Only this release's own paths: one that a later release has added may still be carried over again.
        for kept in layout["paths"]:
            make_permanent(folder_of(MOUNT_POINT, kept["path"]))
        write_durably(SERVED, "")
    admit_visitors()


def why_not_ready(_):
    try:
        found = {role_of(one): one for one in containers_by_api()} if is_docker_running() else None
    except Failure:
        found = None
    if found is None:
        return "Docker does not run on its machine"
    if "app" not in found:
        return "its app's container has been removed"
    if "proxy" not in found or found["proxy"]["State"]["Status"] != "running":
        return "its proxy does not run"


def flush(_):
    if mounted_number():
        sync_disk(MOUNT_POINT)


ACTIONS = {
    "prepare": prepare,
    "drop-scratch": lambda _: drop_scratch(),
    "let-go": let_go,
    "why-not-ready": why_not_ready,
    "mount": mount,
    "grow": grow,
    "start-app": start_app,
    "admit": admit,
    "relay": lambda order: relay_visitors(order["appAddress"]),
    "turn-away": lambda order: turn_visitors_away(order["appAddress"]),
    "flush": flush,
}

run(lambda action: print(json.dumps(ACTIONS[action](json.loads(sys.stdin.buffer.read())))))
