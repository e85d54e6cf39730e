#!/bin/sh
# Prints the last lines of one log: the boot's, a unit's or a container's.
set -eu
. ./lib/tails.sh

IFS= read -r kind
IFS= read -r name
IFS= read -r count

case $kind in
  boot) tail -n "$count" /var/log/cloud-init-output.log ;;
  unit) unit_tail "$count" "$name" ;;
  container) container_tail "$count" "$name" ;;
esac
