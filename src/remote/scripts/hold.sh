#!/bin/sh
# Makes new connections wait until `ends_at`, on the machine's clock, and empties the machine of the others.
# Prints nothing if it has come too late. Otherwise it prints "held", then "open <count>" as connections go, and at last
# "closed <count>" for those that it ended without a proxy. With a proxy, "before-reload <JSON>" and "before-cut <JSON>" give
# the proxy's own counts of what was under way at those moments.
set -eu
. ./lib/hold.sh

IFS= read -r turn
IFS= read -r ports
IFS= read -r ends_at
IFS= read -r longest_ms
IFS= read -r notice_ms
IFS= read -r handshake_ms
IFS= read -r bound_ms

# rules_to_hold PORT_LIST MS. The kernel removes the ports from the set when the time is up. Only what is addressed to the
# machine is held, and not what its containers send.
rules_to_hold() {
  rules_to_remove_hold
  echo "table inet cutover_hold {
    set ports { type inet_service; flags timeout; timeout ${2}ms; elements = { $1 }; }
    chain hold {
      type filter hook prerouting priority -300;
      iif != \"lo\" tcp dport @ports tcp flags & (syn | ack) == syn fib daddr type local drop
    }
  }"
}

# proxy_api PATH [CURL_OPTION...]. The hold goes on even if the proxy does not answer.
proxy_api() (
  path=$1
  shift
  curl -fsS -m 1 --noproxy '*' --unix-socket /var/lib/cutover/admin.sock "$@" "http://127.0.0.1/$path" || true
)

# A client that has been silent for as long as the notice is idle or has had its time, and is not waited for.
active_clients() {
  sockets_at "$listeners" -i | awk -v ms="$notice_ms" '
    /^[A-Z]/ { if (client) print client; client = $NF }
    match($0, /lastrcv:[0-9]+/) && substr($0, RSTART + 8, RLENGTH - 8) + 0 >= ms { client = "" }
    END { if (client) print client }'
}

# drain_until UPTIME_MS
open=
drain_until() {
  while true; do
    before=$open
    open=$(count_lines "$(active_clients)")
    [ "$open" = "$before" ] || echo "open $open"
    if [ "$open" = 0 ] || [ "$(uptime_ms)" -ge "$1" ]; then return; fi
    sleep 0.03
  done
}

listeners=$(listeners_of "$ports")
port_list=$(echo "$ports" | tr ' ' ,)
take_turn "$turn"
left_ms=$((ends_at - $(uptime_ms)))
# More time can be left than was asked for only if a reboot has set the clock back.
if [ $left_ms -le 0 ] || [ $left_ms -gt "$longest_ms" ]; then exit 0; fi
rules_to_hold "$port_list" $left_ms | nft -f -
began=$(uptime_ms)
echo held
if has_proxy; then keep_alive_off_for $left_ms; fi
end_turn

drain_until $((began + handshake_ms))
if [ -n "$(clients_at "$listeners")" ] && has_proxy && is_latest_turn "$turn"; then
  printf 'before-reload %s\n' "$(proxy_api reverse_proxy/upstreams)"
  # A reload closes idle connections and WebSockets in good order.
  proxy_api load -H 'Cache-Control: must-revalidate' -H 'Content-Type: application/json' --data-binary @/var/lib/cutover/proxy.json
  sleep 0.1
fi

drain_until $((began + bound_ms))
if [ -z "$(clients_at "$listeners")" ] || ! is_latest_turn "$turn"; then
  echo "closed 0"
elif has_proxy; then
  printf 'before-cut %s\nclosed 0\n' "$(proxy_api reverse_proxy/upstreams)"
  clients_at "$listeners" -K >/dev/null
else
  echo "closed $(count_lines "$(clients_at "$listeners" -K)")"
fi
