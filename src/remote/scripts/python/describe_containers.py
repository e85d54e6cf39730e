"""Prints a line for each container but those of `cutover exec`, and one for each socket on which the app listens."""
import json

from docker_api import get, read, run

LISTENS = "0A"


def describe(container):
    # These are only the fields that are needed: the whole would include the app's secrets.
    fields = {name: container[name] for name in ("Id", "Name", "RestartCount", "State")}
    print("container", json.dumps({**fields, "Labels": container["Config"]["Labels"]}))
    if container["Name"] != "/cutover-app":
        return
    tables = "".join(read("/proc/%d/net/%s" % (container["State"]["Pid"], name)) for name in ("tcp", "tcp6"))
    for row in map(str.split, tables.splitlines()):
        if row[3] == LISTENS:
            print("app-listens", row[1])


def main():
    listed = get("containers/json", all=1, timeout=10)
    found = filter(None, (get("containers/%s/json" % one["Id"], allow=[404], timeout=10) for one in listed))
    for container in sorted(found, key=lambda one: one["Name"]):
        if not container["Name"].startswith("/cutover-exec-"):
            describe(container)


run(main)
