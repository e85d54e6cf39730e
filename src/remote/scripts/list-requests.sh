#!/bin/sh
# Prints "now <ms>", then "open <ms waited>" for each request that still waits for the app, and then the requests that have
# ended after `after_ms`, or in the last `last_ms` if that is empty. ended_requests.py describes those lines.
set -eu
. ./lib/python.sh

IFS= read -r app_address
IFS= read -r log
IFS= read -r most
IFS= read -r after_ms
IFS= read -r last_ms

# A request waits if the proxy has sent on its connection more recently than the app has. The kernel's clock is coarse, so
# where it shows a tie, the segments are counted. A connection with a keep-alive timer belongs to a WebSocket, or to a
# proxy that an earlier cutover started, and is left out.
waiting_requests() {
  ss -Htnio state established "dst $app_address" 2>/dev/null | awk '
    function field(name) { return match($0, "[ \t]" name ":[0-9]+") ? substr($0, RSTART + length(name) + 2) + 0 : 0 }
    /^[0-9]/ { isWatched = $1 == 0 && !/timer:/; next }
    isWatched && field("bytes_sent") > 0 {
      sent = field("lastsnd"); heard = field("lastrcv")
      if (heard > sent || (heard == sent && field("data_segs_out") > field("data_segs_in"))) print "open " sent
    }'
}

now=$(date +%s%3N)
echo "now $now"
waiting_requests | head -n "$most"
tac "$log" "${log%.log}"-*.log 2>/dev/null | head -n "$most" |
  run_python "$(cat ./python/ended_requests.py)" "$log" "${after_ms:-$((now - last_ms))}"
