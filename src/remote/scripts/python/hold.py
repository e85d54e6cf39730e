"""Carries out one order of hold.ts, given as JSON. Whatever it changes ends by the clock, and needs no process to undo it."""
import contextlib, fcntl, json, subprocess, sys

from connections import Visitors, uptime_ms
from proxy import has_proxy, keep_alive_off_for, keep_alive_on, reload_proxy
from wind_down import wind_down

TURNS = "/run/cutover-hold"

# How long a client that got in just before the hold may take over its next step. A reload would discard its request.
PATIENCE_MS = {"handshake": 300, "first byte": 1000, "request": 2000}
# How long connections get to close once they have nothing left to carry.
CLOSING_MS = 500

# The first command adds the table, so that the second also works where there was none.
REMOVE_RULES = "table inet cutover_hold; delete table inet cutover_hold\n"
# The kernel removes the ports from the set when the time is up. What the machine's containers send is not held.
HOLD_RULES = """table inet cutover_hold {
  set ports { type inet_service; flags timeout; timeout %dms; elements = { %s }; }
  chain hold {
    type filter hook prerouting priority -300;
    iif != "lo" tcp dport @ports tcp flags & (syn | ack) == syn fib daddr type local drop
  }
}
"""


def nft(rules):
    subprocess.run(["nft", "-f", "-"], input=rules.encode(), check=True)


def latest_turn():
    with open(TURNS) as file:
        return max(map(int, file), default=0)


@contextlib.contextmanager
def in_turn(turn):
    """Ends the program if an order with a higher turn has already run, so an order that arrives late does nothing."""
    with open(TURNS, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if latest_turn() > turn:
            sys.exit()
        print(turn, file=file, flush=True)
        yield


class Emptying:
    """Empties a held machine of its connections, and prints "open <count>" as they go."""

    def __init__(self, visitors, turn, cut_at):
        self.visitors, self.turn, self.cut_at = visitors, turn, cut_at
        self.began = uptime_ms()
        self.busy_at = 0
        self.reported = None

    def run(self):
        """Returns how many requests and connections it had to end."""
        visitors, closed = self.visitors, 0
        self.wait_for(self.arriving, min(self.began + PATIENCE_MS["request"], self.cut_at - CLOSING_MS / 2))
        if visitors.has_proxy and visitors.talking and latest_turn() == self.turn:
            closed = visitors.websockets
            reload_proxy()
            self.busy_at = uptime_ms()
        if visitors.talking:
            self.wait_for(self.finishing, self.cut_at)
        if visitors.all and latest_turn() == self.turn:
            cut = visitors.list("-K")
            closed += visitors.requests if visitors.has_proxy else sum(one.has_spoken for one in cut)
        return closed

    def wait_for(self, count, until):
        while True:
            self.visitors.look()
            left = count()
            if left != self.reported:
                print("open", left, flush=True)
                self.reported = left
            if left == 0 or uptime_ms() >= until:
                return
            self.visitors.pause(5)

    def arriving(self):
        """Requests that are under way, and clients that are about to send one."""
        visitors = self.visitors
        is_early = uptime_ms() < self.began + PATIENCE_MS["handshake"]
        shaking_hands = sum(one.is_shaking_hands and is_early for one in visitors.all)
        mute = [one for one in visitors.all if one.is_open and not one.has_spoken]
        connected = sum(one.silent_ms < PATIENCE_MS["first byte"] for one in mute)
        active = visitors.count(visitors.talking, lambda one: one.is_open and one.silent_ms < PATIENCE_MS["request"])
        return shaking_hands + connected + max(active, visitors.unfinished(with_streams=True))

    def finishing(self):
        """Requests that are under way, and for a moment after the last, the connections that have yet to close."""
        visitors = self.visitors
        unfinished = visitors.unfinished(with_streams=False)
        if unfinished:
            self.busy_at = uptime_ms()
        is_closing = uptime_ms() < self.busy_at + CLOSING_MS
        return unfinished or (len(visitors.talking) if is_closing else 0)


def hold(order):
    """Makes new connections wait until `endsAt`. Prints "held" and at last "closed <count>", or nothing if it is too late."""
    visitors = Visitors(order)
    with in_turn(order["turn"]):
        left_ms = int(order["endsAt"] - uptime_ms())
        # More time can be left than was asked for only if a reboot has set the clock back.
        if not 0 < left_ms <= order["longestMs"]:
            return
        if visitors.has_proxy:
            keep_alive_off_for(left_ms)
        nft(REMOVE_RULES + HOLD_RULES % (left_ms, ",".join(map(str, order["ports"]))))
        print("held", flush=True)
    print("closed", Emptying(visitors, order["turn"], order["cutAt"]).run(), flush=True)


def lift(order):
    with in_turn(order["turn"]):
        keep_alive_on()
        nft(REMOVE_RULES)


def suspend_keep_alive(order):
    if order["ms"] == 0:
        keep_alive_on()
    elif has_proxy():
        keep_alive_off_for(order["ms"])


ACTIONS = {"suspend-keep-alive": suspend_keep_alive, "wind-down": wind_down, "hold": hold, "lift": lift}
ACTIONS[sys.argv[1]](json.loads(sys.argv[2]))
