#!/bin/sh
# Starts the migration, unless it has been started on this machine before. Standard input lists its container as JSON.
set -eu
. ./lib/docker.sh
. ./lib/python.sh

# A migration may exit with 0 at the SIGTERM of a reboot, which would look like success. This unit is stopped just before
# Docker is, and leaves a file if the migration is still running then.
start_witness() {
  systemctl -q is-active cutover-migration-witness ||
    systemd-run -q --collect --unit cutover-migration-witness --remain-after-exit \
      -p After=docker.service -p PartOf=docker.service \
      -p 'ExecStop=-/bin/sh -c "docker ps -q -f label=cutover.role=migration | grep -q . && touch /etc/cutover/migration-cut-short"' true
}

exists=$(any_container '{"label":["cutover.role=migration"]}')
if [ "$exists" = no ]; then
  start_witness &
  code=0
  run_python "$(cat ./python/create_containers.py)" || code=$?
  wait $! || code=$?
  exit $code
fi

never_started=$(any_container '{"label":["cutover.role=migration"],"status":["created"]}')
if [ "$never_started" = yes ]; then
  start_witness
  docker_api containers/cutover-migration/start -X POST
fi
