#!/bin/sh
# Reports on cloud-init, systemd, Docker and the app's sockets, and judges nothing. Each line starts with a word that says what
# it is, and inspection.ts reads them.
set -eu
. ./lib/docker.sh
. ./lib/installed.sh
. ./lib/python.sh
. ./lib/tails.sh

instance=/var/lib/cloud/instance

# cloud-init makes a file in sem/ just before it runs a module. Those that follow the user's scripts take no time.
report_unfinished_boot() {
  [ ! -e /run/cloud-init/status.json ] || printf 'boot-status %s\n' "$(tr -d '\n' </run/cloud-init/status.json)"
  # shellcheck disable=SC2012 # The names are cloud-init's own.
  { ls $instance/sem/config_scripts_user || ls -t $instance/sem; } 2>/dev/null | sed -n '1s/.*config_/boot-module /p'
  if grep -qs 'scripts/runcm[d]' /proc/[0-9]*/cmdline; then echo "boot-runcmd yes"; fi
}

# Only the names of the keys are printed: their values may be secret.
report_own_keys() {
  sed -n 's/^\([a-z_-]*\):.*/own-key \1/p' $instance/cloud-config.txt
  grep -ahoE '(shellscript-|scripts/)per-(boot|instance|once)' $instance/user-data.txt.i $instance/cloud-config.txt |
    sed 's/.*per-/own-key scripts_per_/'
}

report_boot() {
  if [ -e /run/cloud-init/result.json ]; then
    printf 'boot-result %s\n' "$(tr -d '\n' </run/cloud-init/result.json)"
  else
    report_unfinished_boot
  fi
  if [ -e /etc/cutover/no-boot-script ]; then
    echo "no-boot-script yes"
    if systemctl -q is-active docker && command -v nft >/dev/null; then echo "ready-early yes"; fi
  else
    report_own_keys 2>/dev/null || true
  fi
  [ ! -e /run/cutover-open-door ] || echo "open-door yes"
  echo "boot-log $(file_ending /var/log/cloud-init-output.log)"
}

# This is asked only once the service has been started. Docker is not down while it is about to start, or during a reboot.
is_docker_down() {
  [ -e /etc/cutover/workers ] || return 1
  case $(systemctl is-active docker) in
    failed | inactive) [ -z "$(systemctl list-jobs --no-legend docker.service shutdown.target)" ] ;;
    *) return 1 ;;
  esac
}

report_system() {
  echo "now $(date +%s)"
  report_boot
  if is_docker_down; then echo "docker-down yes"; fi
  journalctl -k -q --no-pager --since=-1d -o short-unix 2>/dev/null | sed -n '/oom-kill:/s/^/memory-kill /p' | tail -n 50
  df -Pk / /var/lib/docker /var/lib/containerd 2>/dev/null | awk 'NR > 1 { print "free-kib", $4 }'
  for name in $(list_units); do
    echo "unit $name $(systemctl show -p ActiveState -p SubState -p NRestarts -p ExecMainStatus "$name" | tr '\n' ' ')"
  done
}

report_containers() {
  if systemctl -q is-active docker; then run_python "$(cat ./python/describe_containers.py)" || true; fi
}

# Docker counts a container's restarts, but forgets its exit code as soon as it runs again. Its last 256 events have the codes.
report_workers() {
  count=$(cat /etc/cutover/workers 2>/dev/null || echo 0)
  echo "worker-count $count"
  if systemctl -q is-active docker; then
    events=$(docker_api events -m 10 -G -d since=1 -d "until=$(date +%s.%N)" \
      --data-urlencode 'filters={"type":["container"],"event":["start","die","oom"],"label":["cutover.role"]}')
    printf '%s\n' "$events" | sed -n 's/^./worker-exit &/p'
    echo "docker-answers yes"
  fi
}

# The reports are made side by side, and the pipe prints one after the other, so that their lines stay whole. The events are read
# after the containers, so that they explain every restart that a container shows.
{
  report_containers
  report_workers
} </dev/null | {
  report_system </dev/null
  cat
}
