#!/bin/sh
# Prints the logs of the app and its workers, or without a service those of all that the boot script has set up. A heading
# such as "==> app <==" comes before each log's lines.
set -eu
. ./lib/installed.sh
. ./lib/tails.sh

IFS= read -r count
IFS= read -r follows

if [ "$follows" = true ]; then follow=-f; else follow=; fi

# show HEADING COMMAND... When following, the command runs in the background, and each of its lines starts with "HEADING:".
show() {
  heading=$1
  shift
  if [ -n "$follow" ]; then
    "$@" 2>&1 | grep -aH --line-buffered --label="$(echo "$heading" | tr : -)" '' &
    # The pause keeps this log's earlier lines together.
    sleep 0.2
  else
    echo "==> $heading <=="
    "$@" 2>&1 || true
  fi
}

# When following, it takes "HEADING:" off each line, and prints a heading whenever the line is from another log than the last.
add_headings() {
  [ -n "$follow" ] || exec cat
  last=
  while IFS= read -r line; do
    [ "${line%%:*}" = "$last" ] || echo "==> ${line%%:*} <=="
    last=${line%%:*}
    printf '%s\n' "${line#*:}"
  done
}

# `docker logs -f` ends when the container exits, even if it is restarted. This goes on until the container is removed.
follow_container() {
  docker logs -f --tail "$count" "$1" || true
  since=$(date +%s.%N)
  while sleep 2; do
    systemctl -q is-active docker || continue
    docker logs -f --since "$since" "$1" || list_container_names | grep -qxF "$1" || ! systemctl -q is-active docker || return 0
    since=$(date +%s.%N)
  done
}

show_container() {
  if [ -n "$follow" ]; then
    show "${1#cutover-}" follow_container "$1"
  elif [ "$(docker inspect --format '{{.State.Status}}' "$1")" != created ]; then
    show "${1#cutover-}" container_tail "$count" "$1"
  fi
}

show_unit() {
  if [ -n "$follow" ]; then
    show "$1" journalctl -f --no-pager -q -o cat -n "$count" -u "$1"
  else
    show "$1" unit_tail "$count" "$1"
  fi
}

names=$(list_container_names | grep -vx cutover-proxy || true)
{
  if ! echo "$names" | grep -qx cutover-app; then
    show boot tail $follow -n "$count" /var/log/cloud-init-output.log
    for name in $(list_units); do show_unit "$name"; done
  fi
  for name in $(echo "$names" | sort -r); do show_container "$name"; done
  if command -v docker >/dev/null && ! systemctl -q is-active docker; then
    show "Docker, which is not running" journalctl $follow --no-pager -q -o cat -n 20 -u docker
  fi
} | add_headings
