"""The connections of a machine's visitors, and which of them a move would hurt.

The kernel knows when each connection last carried data, but not what for. The proxy knows how many requests and WebSockets
there are, but not on which connections. So each count here is the lowest of what the two allow.
"""
import re, shutil, subprocess, time

from proxy import has_proxy, proxy_counts

# A request counts as long from this age.
LONG_MS = 500
# The proxy closes its idle connections to the app after 1 s, so one that has been silent for this long has a request.
POOLED_MS = 2000
# A FIN and the farewell of TLS fit in this many bytes.
FAREWELL_BYTES = 64


def output_of(*command):
    return subprocess.check_output(command, universal_newlines=True)


def uptime_ms():
    return time.monotonic() * 1000


class Connection:
    """One entry of `ss -Htnoi`, which leaves out any figure that is 0."""

    def __init__(self, entry):
        state, unread, unsent, _, self.peer = entry.split()[:5]
        figures = {name: int(value) for name, value in re.findall(r"\s(\w+):(\d+)", entry)}
        self.heard_ms, self.sent_ms = figures.get("lastrcv", 0), figures.get("lastsnd", 0)
        self.segments_in, self.segments_out = figures.get("data_segs_in", 0), figures.get("data_segs_out", 0)
        self.silent_ms = 0 if int(unread) else min(self.heard_ms, self.sent_ms)
        self.is_open = state in ("ESTAB", "CLOSE-WAIT")
        self.has_spoken = self.is_open and self.segments_in > 0
        self.has_timer = "timer:" in entry
        # A half-open connection whose SYN-ACK had to be sent again is a scanner's.
        self.is_shaking_hands = state == "SYN-RECV" and re.search(r"timer:\(.*,0\)", entry) is not None
        # A client that has vanished acknowledges nothing. It gets three more tries for a reply, and none for a farewell.
        tries = 4 if int(unsent) > FAREWELL_BYTES else 1
        self.is_delivering = state != "SYN-RECV" and int(unsent) > 0 and figures.get("backoff", 0) < tries

    def exchange(self):
        """Without a proxy to ask: a name for the request or the reply that seems to be under way, or None."""
        if self.has_spoken and (self.heard_ms < self.sent_ms or self.segments_out == 0):
            return self.peer, "request", self.segments_out
        if self.is_delivering or (self.has_spoken and self.sent_ms < LONG_MS / 2):
            return self.peer, "reply", self.segments_in
        return None


def list_connections(pid, selection, *options):
    enter = [] if pid == "1" else ["nsenter", "-t", pid, "-n"]
    states = ["state", "connected", "exclude", "time-wait", "exclude", "fin-wait-2"]
    text = output_of(*enter, "ss", "-Htnoi", *options, *states, selection)
    return [Connection(entry) for entry in re.split(r"\n(?=\S)", text) if entry.strip()]


def listeners_of(ports):
    """The ports by a process in their network. Where Docker forwards a port, the sockets are in the container's."""
    listeners = {"1": ports}
    if has_proxy() or not shutil.which("docker") or subprocess.call(["systemctl", "-q", "is-active", "docker"]):
        return listeners
    for container in output_of("docker", "ps", "-q").split():
        forwarded = re.findall(r"^(\d+)/tcp -> .*:(\d+)$", output_of("docker", "port", container), re.MULTILINE)
        inner = {inside for inside, outside in forwarded if int(outside) in ports}
        if inner:
            listeners[output_of("docker", "inspect", "--format", "{{.State.Pid}}", container).strip()] = inner
    return listeners


class Visitors:
    """Call `look` for the present state. Whatever is under way at the first look counts as long."""

    def __init__(self, order):
        self.app_address, self.notice_ms = order["appAddress"], order["noticeMs"]
        self.listeners = listeners_of(order["ports"])
        self.has_proxy = has_proxy()
        self.first_seen = None

    def list(self, *options):
        found = []
        for pid, ports in self.listeners.items():
            at = " or ".join("sport = :%s" % port for port in ports)
            found += list_connections(pid, "( %s ) and not dst 127.0.0.0/8 and not dst [::1]" % at, *options)
        return found

    def look(self):
        now = uptime_ms()
        self.all = self.list()
        self.talking = [one for one in self.all if one.has_spoken or one.is_delivering]
        # With keep-alive off, the proxy has one request on each connection.
        names = [one.peer if self.has_proxy else one.exchange() for one in self.talking]
        known, since = (self.first_seen, now) if self.first_seen is not None else ({}, now - LONG_MS)
        self.first_seen = {name: known.get(name, since) for name in names if name}
        self.old = [one for one, name in zip(self.talking, names) if name and self.first_seen[name] <= now - LONG_MS]
        counts = proxy_counts(self.app_address) if self.has_proxy and self.talking else None
        self.requests, self.websockets = counts or (len(self.talking), 0)
        self.look_ms = uptime_ms() - now

    def pause(self, ms):
        """Looking takes at most a third of a core, however many connections there are."""
        time.sleep(max(ms, min(2 * self.look_ms, 200)) / 1000)

    def count(self, connections, is_counted):
        """How many of the connections are counted, and are not WebSockets."""
        return max(0, min(sum(map(is_counted, connections)), len(connections) - self.websockets))

    def kept_alive(self):
        """Clients that were answered lately, and may send again at any moment."""
        return self.count(self.old, lambda one: one.segments_out > 0 and one.silent_ms < self.notice_ms)

    def long_requests(self):
        if not self.has_proxy:
            return len(self.old)
        active = self.count(self.old, lambda one: one.silent_ms < self.notice_ms)
        others = self.count(self.old, bool)
        at_app = min(self.requests, others)
        if at_app and not active:
            # An idle client looks the same as one that has long been waiting for its reply, except from the app's side.
            to_app = list_connections("1", "dst " + self.app_address)
            waiting = sum(one.is_open and not one.has_timer and one.silent_ms >= POOLED_MS for one in to_app)
            active = max(waiting, self.requests - (len(self.talking) - len(self.old)))
        return max(min(at_app, active), self.count(self.old, lambda one: one.is_delivering))

    def is_stream(self, one):
        """A reply that has been flowing for longer than the notice, such as server-sent events, may never end."""
        return one.heard_ms >= self.notice_ms and one.sent_ms + LONG_MS < one.heard_ms

    def unfinished(self, with_streams):
        """The requests whose replies have not reached their clients yet."""
        streams = [] if with_streams else [one for one in self.talking if self.is_stream(one)]
        if not self.has_proxy:
            return len(set(self.old).difference(streams))
        delivering = self.count(set(self.talking).difference(streams), lambda one: one.is_delivering)
        return max(self.requests - len(streams), delivering)
