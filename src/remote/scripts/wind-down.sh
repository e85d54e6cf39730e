#!/bin/sh
# Gives clients notice before a hold, while new connections are still accepted. The proxy ends each connection with its next
# reply, which is the only way to close one without the risk of crossing a request.
# Prints "lacks <program>" if the machine cannot hold. Otherwise it prints "clock <ms since the boot>", and then
# "open <count>" as the connections that it began with go.
set -eu
. ./lib/hold.sh

IFS= read -r ports
IFS= read -r notice_ms
IFS= read -r keep_alive_off_ms

for program in nft ss nsenter; do
  command -v $program >/dev/null || { echo "lacks $program" && exit 0; }
done
echo "clock $(uptime_ms)"
has_proxy || exit 0

listeners=$(listeners_of "$ports")
keep_alive_off_for "$keep_alive_off_ms"
end=$(($(uptime_ms) + notice_ms))
open=$(count_lines "$(clients_at "$listeners" | tee /run/cutover-earlier)")
echo "open $open"
while [ "$open" != 0 ] && [ "$(uptime_ms)" -lt $end ]; do
  sleep 0.1
  before=$open
  open=$(clients_at "$listeners" | grep -cFxf /run/cutover-earlier || true)
  [ "$open" = "$before" ] || echo "open $open"
done
