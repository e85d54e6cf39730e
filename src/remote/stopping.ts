// Stopping a release's containers so that the program in each gets its signal and its time, and saying which were cut short.
// `docker stop` cannot: it sends the image's signal, and only to the first process, and it needs Docker to be running.
import * as z from "zod";
import type { CutShort } from "../contracts/remote.js";
import { MIGRATION_CUT_SHORT } from "./containers.js";
import { python } from "./python.js";

/**
 * A shell that is waiting for a program dies of SIGTERM and does not pass it on, and the container ends with the shell. So
 * such a shell is frozen, its children get the signal, and it is ended after them. Signalling every process instead would
 * break the jobs that a worker runs in children of its own.
 */
const PROCESSES = String.raw`
import signal

INITS = ("docker-init", "tini", "tini-static", "dumb-init", "catatonit")
RUNNERS = re.compile(r"(npm|pnpm|yarn|yarnpkg|corepack)(-[\d.]+)?(\.[cm]?js)?")
SHELLS = ("sh", "dash", "bash", "ash", "ksh", "zsh", "busybox")

def status(pid):
    return dict(re.findall(r"(?m)^(\w+):\s*(.*)$", read("/proc/%d/status" % pid)))

def link(pid, name):
    with contextlib.suppress(OSError):
        return os.readlink("/proc/%d/%s" % (pid, name))
    return ""

def is_alive(pid):
    found = status(pid)
    # A process whose first thread has ended shows as a zombie while its others run.
    return bool(found) and (found["State"][0] not in "ZX" or int(found["Threads"]) > 1)

def children(pid):
    """Oldest first."""
    found = []
    for child in map(int, filter(str.isdigit, os.listdir("/proc"))):
        fields = read("/proc/%d/stat" % child).rpartition(")")[2].split()
        if fields and int(fields[1]) == pid:
            found.append((int(fields[19]), child))
    return [child for _, child in sorted(found)]

def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)

def has(pid, mask, number):
    return int(status(pid).get(mask, "0"), 16) >> (number - 1) & 1

def is_wrapper(pid, number):
    """A shell with no trap for the signal, or a package manager that runs a script. Every shell catches SIGINT."""
    programs = [status(pid).get("Name", "").split(" ")[0]] + read("/proc/%d/cmdline" % pid).split("\0")[:2]
    if any(RUNNERS.fullmatch(os.path.basename(program)) for program in programs):
        return True
    has_trap = has(pid, "SigCgt", signal.SIGTERM) or has(pid, "SigIgn", signal.SIGTERM)
    has_trap = has_trap or number not in (signal.SIGINT, signal.SIGWINCH) and has(pid, "SigCgt", number)
    return os.path.basename(link(pid, "exe")) in SHELLS and not has_trap

def behind_inits(pid):
    first = children(pid)[:1] if status(pid).get("Name") in INITS else []
    return behind_inits(first[0]) if first else pid

def freeze_wrappers(pid, number):
    """Returns each frozen process with its children."""
    if not is_wrapper(pid, number) or not children(pid):
        return {}
    send(pid, signal.SIGSTOP)
    frozen = {pid: children(pid)}
    for child in frozen[pid]:
        frozen.update(freeze_wrappers(child, number))
    return frozen

def signal_wrapped(frozen, number):
    wrapped = [child for some in frozen.values() for child in some]
    pipes = [output for output in (link(pid, "fd/1") for pid in wrapped) if output.startswith("pipe:")]
    # In worker | tee, tee ends with its input. If it ended first, the worker would die at its next line of output.
    for pid in [pid for pid in wrapped if link(pid, "fd/0") not in pipes or has(pid, "SigCgt", number)]:
        if pid not in frozen:
            send(pid, number)

def has_ended_within(seconds, first, frozen):
    deadline = time.monotonic() + seconds
    while is_alive(first):
        if time.monotonic() > deadline:
            return False
        for wrapper in [pid for pid in frozen if not any(map(is_alive, frozen[pid]))]:
            del frozen[wrapper]
            # The first process of a container does not die of SIGTERM, and would go on to its next command.
            send(wrapper, signal.SIGKILL if wrapper == first else signal.SIGTERM)
            send(wrapper, signal.SIGCONT)
        time.sleep(0.02)
    return True

def signal_number(name):
    word, offset = re.fullmatch(r"(?:SIG)?(\w+)([+-]\d+)?", name.upper()).groups("0")
    return int(word) if word.isdigit() else int(getattr(signal, "SIG" + word)) + int(offset)
`;

const PROGRAM = String.raw`${PROCESSES}
import concurrent.futures

def keep_from_returning(container):
    """Notes what Docker would have. It writes in place, as Docker may be down because the disk is full."""
    with open(container["File"], "r+b", buffering=0) as file:
        found = re.search(rb"(?<=\x22HasBeenManuallyStopped\x22:)(true|false)", file.read())
        if not found:
            raise Failure("Docker does not answer, and its files are of a kind that cutover does not know.")
        if found.group() == b"false":
            file.seek(found.start())
            file.write(b"true ")
            os.fsync(file.fileno())

def end(container, pid, is_docker_up, note):
    config, role = container["Config"], role_of(container)
    number = signal_number(role == "app" and config.get("StopSignal") or "TERM")
    if role == "migration":
        note("ended")
        with contextlib.suppress(OSError):
            open("${MIGRATION_CUT_SHORT}", "w").close()
    frozen = freeze_wrappers(behind_inits(pid), number)
    try:
        # Through Docker, which then does not restart it.
        if is_docker_up:
            request("POST", "containers/%s/kill" % container["Id"], allow=[404, 409], signal=number)
        else:
            send(pid, number)
    except Failure:
        for wrapper in frozen:
            send(wrapper, signal.SIGCONT)
        raise
    signal_wrapped(frozen, number)
    if not has_ended_within(config.get("StopTimeout", 10), pid, frozen):
        note("killed")
        send(pid, signal.SIGKILL)
        if not has_ended_within(10, pid, {}):
            raise Failure("%s does not end, even at SIGKILL." % container["Name"][1:])

def stop(container, is_docker_up, notes):
    """Its note is for a repeat of this stop, and is not read once the container has been started again."""
    path = "%s/%s-%s" % (notes, container["Id"], container["State"]["StartedAt"])

    def note(text):
        with open(path, "w") as file:
            file.write(text)

    if not is_docker_up:
        keep_from_returning(container)
    pid = running_pid(container)
    if pid:
        end(container, pid, is_docker_up, note)
    if is_docker_up:
        request("POST", "containers/%s/stop" % container["Id"], allow=[404], timeout=None)
    role = role_of(container)
    name = container["Name"].split("-", 2)[-1]
    return read(path) and {"role": role, "name": name, "wasKilled": read(path) == "killed"}

def main(*roles):
    notes = "/run/cutover-stops/" + "-".join(roles)
    os.makedirs(notes, exist_ok=True)
    is_docker_up = is_docker_running()
    found = containers_by_api() if is_docker_up else containers_on_disk()
    found = sorted((one for one in found if role_of(one) in roles), key=lambda one: one["Name"])
    with concurrent.futures.ThreadPoolExecutor(len(found) + 1) as pool:
        cut_short = list(filter(None, pool.map(lambda one: stop(one, is_docker_up, notes), found)))
    if not is_docker_up and is_docker_running():
        # It may have read its files before they were changed.
        return main(*roles)
    print(json.dumps(cut_short))
`;

export const STOP_WORKERS = python(PROGRAM, "worker");
export const SHUT_DOWN = python(PROGRAM, "app", "worker", "migration");

const cutShort = z.array(
  z.object({ role: z.enum(["app", "worker", "migration"]), name: z.string(), wasKilled: z.boolean() }),
);

export function cutShortIn(output: string): CutShort[] {
  return cutShort.parse(JSON.parse(output));
}
