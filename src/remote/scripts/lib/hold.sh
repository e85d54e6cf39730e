# shellcheck shell=sh
# What wind-down.sh, hold.sh and lift-hold.sh share. Whatever they change ends by the clock, and needs no process to undo it.

# Prints the milliseconds since the boot, in steps of 10.
uptime_ms() (
  read -r seconds _ </proc/uptime
  # The 1 keeps a fraction such as 08 from being read as octal.
  echo $((${seconds%.*} * 1000 + 1${seconds#*.}0 - 1000))
)

has_proxy() {
  [ -S /var/lib/cutover/admin.sock ]
}

# keep_alive_off_for MS. The proxy closes each connection after its reply during any second that names a file in this folder.
keep_alive_off_for() (
  mkdir -p /var/lib/cutover/closing
  cd /var/lib/cutover/closing || exit
  first=$(date +%s)
  seq "$first" $((first + $1 / 1000 + 1)) | xargs touch
)

keep_alive_on() {
  rm -rf /var/lib/cutover/closing
}

# listeners_of PORTS prints PID:PORT for each place where clients of those ports are connected. Where Docker forwards a port
# to a container, the sockets are in that container's network, and the machine's own list lacks them.
listeners_of() (
  for port in $1; do
    echo "1:$port"
    if has_proxy || ! systemctl -q is-active docker; then continue; fi
    for id in $(docker ps -q); do
      inner=$(docker port "$id" | sed -n "s|/tcp -> .*:$port\$||p" | head -n 1)
      [ -z "$inner" ] || docker inspect --format "{{.State.Pid}}:$inner" "$id"
    done
  done
)

# sockets_at LISTENERS [SS_OPTION...] lists the connections of clients on other machines.
sockets_at() (
  all=$1
  shift
  for listener in $all; do
    nsenter -t "${listener%:*}" -n ss -Htn "$@" state connected exclude time-wait exclude fin-wait-2 \
      "sport = :${listener#*:} and not dst 127.0.0.0/8 and not dst [::1]"
  done
)

# clients_at LISTENERS [SS_OPTION...] prints the address and port of each of those clients.
clients_at() {
  sockets_at "$@" | awk '{ print $NF }'
}

count_lines() {
  echo "$1" | grep -c . || true
}

# take_turn NUMBER ends the script if one with a higher number has already run, so a script that arrives late does nothing.
# Otherwise other scripts wait for their turn until this one ends or calls end_turn.
take_turn() {
  exec 8>>/run/cutover-hold
  flock 8
  [ "0$(tail -n 1 /run/cutover-hold)" -le "$1" ] || exit 0
  echo "$1" >&8
}

end_turn() {
  exec 8>&-
}

is_latest_turn() {
  [ "$(tail -n 1 /run/cutover-hold)" = "$1" ]
}

# Prints nft's commands to remove the hold. The first adds the table, so that the second also works where there was none.
rules_to_remove_hold() {
  echo 'table inet cutover_hold; delete table inet cutover_hold'
}
