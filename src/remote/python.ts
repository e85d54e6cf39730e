// Programs that read Docker's JSON, a container's files or its processes, which a shell cannot do reliably.
// They are in Python, which every machine has because cloud-init is written in it. They keep to version 3.6 and its library.
import { sh } from "../system/sh.js";
import { WORKER_COUNT } from "./machine.js";

/** What every program starts with. */
const LIBRARY = String.raw`
import contextlib, glob, http.client, json, os, re, socket, sys, time, urllib.parse

SOCKET = "/var/run/docker.sock"

class Failure(Exception):
    pass

def read(path):
    """Empty for a file that is not there, as for a process that has just ended."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""

def request(method, route, body=None, headers=(), allow=(), timeout=120, **query):
    """Returns the response, or None for a status in allow."""
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.settimeout(timeout)
    try:
        connection.sock.connect(SOCKET)
        headers = {"Content-Type": "application/json", "Connection": "close", **dict(headers)}
        connection.request(method, "/%s?%s" % (route, urllib.parse.urlencode(query)), body and json.dumps(body), headers)
        response = connection.getresponse()
    except (OSError, http.client.HTTPException) as error:
        raise Failure("Docker does not answer at %s (%s)." % (SOCKET, error))
    if response.status in allow:
        return None
    if response.status >= 400:
        raise Failure(json.loads(response.read() or "{}").get("message", response.reason))
    return response

def get(route, **options):
    response = request("GET", route, **options)
    return response and json.loads(response.read())

def is_docker_running():
    """It does not try the socket, at which systemd would start a Docker that has been stopped."""
    return any(read(path) == "dockerd\n" for path in glob.glob("/proc/[0-9]*/comm"))

def docker_root():
    return json.loads(read("/etc/docker/daemon.json").strip() or "{}").get("data-root") or "/var/lib/docker"

def containers_by_api():
    listed = get("containers/json", all=1, filters=json.dumps({"name": ["^/?cutover-"]}), timeout=8)
    return list(filter(None, (get("containers/%s/json" % one["Id"], allow=[404], timeout=8) for one in listed)))

def containers_on_disk():
    """The same, from the files that Docker reads when it starts."""
    root, found = docker_root(), []
    for path in glob.glob(glob.escape(root) + "/containers/*/config.v2.json"):
        one = json.loads(read(path))
        mounts = [
            dict(mount, Source=mount["Source"] or "%s/volumes/%s/_data" % (root, mount["Name"]))
            for mount in (one["MountPoints"] or {}).values()
        ]
        if one["Name"].startswith("/cutover-"):
            found.append(dict(one, Id=one["ID"], Mounts=mounts, File=path))
    if not found and os.path.exists("${WORKER_COUNT}"):
        raise Failure("Docker does not answer, and its containers are not in %s." % root)
    return found

def role_of(container):
    """app, worker, migration, proxy or exec."""
    labels = container["Config"]["Labels"] or {}
    return "exec" if container["Name"].startswith("/cutover-exec-") else labels.get("cutover.role")

def running_pid(container):
    """None unless it runs. While Docker is down, its files may name a process that has ended."""
    pid = container["State"]["Pid"]
    return pid if pid and container["Id"] in read("/proc/%d/cgroup" % pid) else None
`;

const MAIN = `
try:
    main(*sys.argv[1:])
except Failure as failure:
    sys.exit(str(failure))
`;

/** A line of a script that calls the `main` of `program` with `words`. Red Hat 8 keeps its own Python off the path. */
export function python(program: string, ...words: string[]): string {
  return sh`"$(command -v python3 || echo /usr/libexec/platform-python)" -IS -c ${LIBRARY + program + MAIN} ${words}`;
}
