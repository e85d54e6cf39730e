#!/bin/sh
# Starts the proxy and the app, and makes the workers, in place of any that an earlier try has left. The rest of standard
# input lists those containers as JSON. If `preview_root` is not empty, it prints that certificate once the proxy has made it.
set -eu
. ./lib/docker.sh
. ./lib/python.sh

IFS= read -r worker_count
IFS= read -r public_ports
IFS= read -r preview_root
IFS= read -r image_digest

remove_service() {
  # Docker takes any of several names, but would ask for all of several labels.
  found=$(any_container '{"label":["cutover.role"],"name":["^/?cutover-(app|worker|proxy)"]}')
  [ "$found" = yes ] || return 0
  ids=$(docker ps -aq --filter label=cutover.role --filter 'name=^/?cutover-(app|worker|proxy)')
  echo "$ids" | xargs -r docker rm -f >/dev/null
}

open_ports() {
  if ufw status 2>/dev/null | grep -qx 'Status: active'; then
    for port in $public_ports; do ufw allow "$port/tcp" >/dev/null; done
  fi
}

# A spare has the images of earlier releases, which would only fill the disk now. They go once the app has had time to start.
remove_other_images() {
  others=$(grep -svF "@$image_digest" /etc/cutover/stocked) || return 0
  # shellcheck disable=SC2086 # It is a list of names.
  systemd-run -q --collect --no-block --on-active=1m docker image rm $others >/dev/null 2>&1 || true
}

print_preview_root() {
  for _ in $(seq 100); do
    if [ -s "$preview_root" ]; then break; fi
    sleep 0.1
  done
  cat "$preview_root" || { docker logs --tail 20 cutover-proxy >&2; exit 1; }
}

remove_service
# By this count, a later script notices that a worker's container has been removed.
echo "$worker_count" >/etc/cutover/workers
{ remove_other_images && open_ports; } &
code=0
run_python "$(cat ./python/create_containers.py)" || code=$?
wait $! || code=$?
[ $code = 0 ] || exit $code
[ -z "$preview_root" ] || print_preview_root
