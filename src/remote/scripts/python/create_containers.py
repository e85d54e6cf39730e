"""Makes the containers that standard input lists as JSON, all at once. See NewContainer in containers.ts."""
import concurrent.futures, json, sys

from docker_api import get, request, run
from own_init import leads_to_init, locate

INIT_LABEL = "cutover.init"


def inherited(source, settings):
    if source == "image-command":
        return {"Cmd": get("images/%s/json" % settings["Image"])["Config"].get("Cmd")}
    if source == "app":
        app = get("containers/cutover-app/json")
        config = app["Config"]
        return {
            "Image": app["Image"],
            "Env": config["Env"],
            "Entrypoint": config.get("Entrypoint") or [],
            "Labels": {INIT_LABEL: config["Labels"].get(INIT_LABEL, "")},
        }
    return {}


def create_with_init(name, settings):
    """Docker's init becomes the first process, which passes signals on and reaps orphans.

    An image's own init may refuse to run unless it is process 1, as s6-overlay does. An image's files can be read only
    through a container, so one is made with Docker's init, and made again without if that turns out to be wrong.
    """

    def create(has_init):
        settings["HostConfig"]["Init"] = has_init
        request("POST", "containers/create", settings, name=name).read()

    is_wanted = settings["Labels"].get(INIT_LABEL) != "false"
    if not is_wanted or "docker-init" not in [part["Name"] for part in get("version").get("Components", [])]:
        return create(False)
    create(True)
    container = get("containers/%s/json" % name)
    # Without an init, Docker refuses to start a command that is missing, which is clearer than a container that exits.
    if not locate(container, container["Path"]) or leads_to_init(container):
        request("DELETE", "containers/" + name, v=1)
        create(False)


def make(container):
    name, settings = container["name"], container["settings"]
    create_with_init(name, {**settings, **inherited(container.get("inherits"), settings)})
    if container["starts"]:
        request("POST", "containers/%s/start" % name, timeout=None)


def main():
    containers = json.loads(sys.stdin.buffer.read())
    with concurrent.futures.ThreadPoolExecutor(len(containers)) as pool:
        list(pool.map(make, containers))


run(main)
