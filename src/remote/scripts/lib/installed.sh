# shellcheck shell=sh
# What the boot script or cutover has set up on the machine.

# Prints the names of the systemd units that have been written since cutover's user was made.
list_units() {
  find /etc/systemd/system -maxdepth 1 -type f -name '*.service' ! -name '*@.service' -newer /etc/cutover/admitted -printf '%f\n'
}

# Prints the names of all containers but those of `cutover exec`, or nothing while Docker is down.
list_container_names() {
  if systemctl -q is-active docker; then
    timeout 10 docker ps -a --format '{{.Names}}' | grep -v '^cutover-exec-' | sort
  fi
}
