// Emptying a machine of connections before its address moves. Whatever these scripts change ends by the clock, with no
// process to see to it.
import { sh } from "../system/sh.js";
import type { HoldOrder, WindDownOrder } from "../contracts/remote.js";
import { ADMIN_SOCKET, CLOSING, PROXY_CONFIG, UPSTREAMS } from "./proxy.js";

/** For how long after the notice keep-alive stays off, so that the last check and the hold can follow. */
const CLOSING_MARGIN_MS = 30_000;
/** A connection that was accepted just before the drop gets this long to send its request, which a reload would discard. */
const HANDSHAKE_MS = 300;
/** The machine's clock is read in hundredths of a second. */
const CLOCK_SLACK_MS = 20;

/**
 * `now` is in milliseconds since the boot. `peers` lists the clients of the ports, also where Docker forwards one to a
 * container, whose sockets the machine's own list lacks. Its arguments go to `ss`, as do those of `sockets`.
 */
function functionsFor(ports: number[]): string {
  return sh`
    now() { read -r up _ </proc/uptime; echo $((\${up%.*} * 1000 + 1\${up#*.}0 - 1000)); }
    admin() { curl -fsS -m 1 --noproxy '*' --unix-socket ${ADMIN_SOCKET} "$@"; }
    has_proxy() { [ -S ${ADMIN_SOCKET} ]; }
    places=
    for port in ${ports}; do
      places="$places 1:$port"
      if has_proxy || ! systemctl -q is-active docker; then continue; fi
      for id in $(docker ps -q); do
        inner=$(docker port "$id" | sed -n "s|/tcp -> .*:$port\$||p" | head -n 1)
        [ -z "$inner" ] || places="$places $(docker inspect --format '{{.State.Pid}}' "$id"):$inner"
      done
    done
    sockets() {
      for place in $places; do
        nsenter -t "\${place%:*}" -n ss -Htn "$@" state connected exclude time-wait exclude fin-wait-2 \
          "sport = :\${place#*:} and not dst 127.0.0.0/8 and not dst [::1]"
      done
    }
    peers() { sockets "$@" | awk '{ print $NF }'; }
    tell() {
      count=$(echo "$1" | grep -c . || true)
      [ "$count" = "\${told:-}" ] || echo "open $count"
      told=$count
    }
    close_for() {
      mkdir -p ${CLOSING}
      (cd ${CLOSING} && first=$(date +%s) && touch $(seq "$first" $((first + $1 / 1000 + 1))))
    }
  `;
}

/**
 * Nobody waits yet. The proxy ends each connection with its next reply, which is the only way to close one that cannot
 * cross a request. Prints the machine's clock, and how many of the connections that it began with are left.
 */
export function windDown({ ports, noticeMs }: WindDownOrder): string {
  const script = sh`
    for program in nft ss nsenter; do command -v $program >/dev/null || { echo "lacks $program"; exit 0; }; done
    echo "clock $(now)"
    if ! has_proxy; then exit 0; fi
    close_for ${noticeMs + CLOSING_MARGIN_MS}
    end=$(($(now) + ${noticeMs}))
    left=$(peers | tee /run/cutover-earlier)
    while tell "$left"; [ -n "$left" ] && [ "$(now)" -lt $end ]; do
      sleep 0.1
      left=$(peers | grep -Fxf /run/cutover-earlier || true)
    done
  `;
  return functionsFor(ports) + script;
}

/** Each hold, and then its lifting, has a higher number than any before. So one that arrives late does nothing. */
function inTurn(number: number): string {
  return sh`
    exec 8>>/run/cutover-hold
    flock 8
    [ "0$(tail -n 1 /run/cutover-hold)" -le ${number} ] || exit 0
    echo ${number} >&8
  `;
}

/** Adding a table that exists is no error, so this also works where there is none. */
const NO_TABLE = "table inet cutover_hold; delete table inet cutover_hold";

/** The kernel drops the set's elements. Only what is addressed to the machine is held, and not what its containers send. */
function rules(ports: number[]): string {
  return `${NO_TABLE}
table inet cutover_hold {
  set ports { type inet_service; flags timeout; timeout %dms; elements = { ${ports.join(", ")} }; }
  chain hold {
    type filter hook prerouting priority -300;
    iif != "lo" tcp dport @ports tcp flags & (syn | ack) == syn fib daddr type local drop
  }
}
`;
}

/**
 * `endsAt` is on the machine's clock. The reload closes idle connections and WebSockets in good order. A client that has been
 * silent for as long as the notice is idle or has had its time, and is not waited for. Prints how many requests or connections had to be ended.
 */
export function hold({ id, ports, ms, boundMs, noticeMs }: HoldOrder, endsAt: number): string {
  const script = sh`
    left=$((${endsAt} - $(now)))
    # A reboot has set the clock back.
    [ $left -gt 0 ] && [ $left -le ${Math.ceil(ms) + CLOCK_SLACK_MS} ] || exit 0
    printf ${rules(ports)} $left | nft -f -
    began=$(now)
    echo held
    if has_proxy; then close_for $left; fi
    exec 8>&-
    is_on() { [ "$(tail -n 1 /run/cutover-hold)" = ${2 * id} ]; }
    heard_within() {
      sockets -i | awk -v ms="$1" '
        /^[A-Z]/ { if (peer) print peer; peer = $NF }
        match($0, /lastrcv:[0-9]+/) && substr($0, RSTART + 8, RLENGTH - 8) + 0 >= ms { peer = "" }
        END { if (peer) print peer }'
    }
    drain() {
      while open=$(heard_within ${noticeMs}); tell "$open"; [ -n "$open" ] && [ "$(now)" -lt $((began + $1)) ]; do sleep 0.03; done
    }
    in_flight() { admin http://127.0.0.1/reverse_proxy/upstreams | tr '{' '\n' | grep -F "\"$1\"" | sed 's/.*"num_requests":\([0-9]*\).*/\1/' | grep . || echo 0; }
    upgraded=0
    drain ${Math.min(HANDSHAKE_MS, boundMs)}
    if [ -n "$(peers)" ] && has_proxy && is_on; then
      upgraded=$(in_flight ${UPSTREAMS.upgraded})
      admin -H 'Cache-Control: must-revalidate' -H 'Content-Type: application/json' --data-binary @${PROXY_CONFIG} http://127.0.0.1/load || true
      sleep 0.1
    fi
    drain ${boundMs}
    if [ -z "$(peers)" ] || ! is_on; then
      echo "closed $upgraded"
    elif has_proxy; then
      echo "closed $((upgraded + $(in_flight ${UPSTREAMS.plain})))"
      peers -K >/dev/null
    else
      echo "closed $(peers -K | grep -c . || true)"
    fi
  `;
  return functionsFor(ports) + inTurn(2 * id) + script;
}

export function lift(id: number): string {
  return inTurn(2 * id + 1) + sh`rm -rf ${CLOSING}; nft ${NO_TABLE}`;
}
