"""Gets a signal to the program in a container, whatever stands between it and the container's first process.

A shell that is waiting for a program dies of SIGTERM and does not pass it on, and the container ends with the shell. So
such a shell is frozen, its children get the signal, and it is ended after them. Signalling every process instead would
break the jobs that a worker runs in children of its own.
"""
import contextlib, os, re, signal, time

from docker_api import read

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
