#!/bin/sh
# Waits up to 3 s for the migration to end. Prints "<status> <exit code>", and then its last lines unless it has succeeded.
# The status is Docker's, or "interrupted" if the machine or Docker went down while it ran. Prints nothing if there is none.
set -eu
. ./lib/docker.sh
. ./lib/tails.sh

exists=$(any_container '{"label":["cutover.role=migration"]}')
[ "$exists" = yes ] || exit 0
docker_api containers/cutover-migration/wait -X POST -m 3 >/dev/null 2>&1 || true

state=$(docker inspect --format '{{.State.Status}} {{.State.ExitCode}}' cutover-migration)
case $state in
  # After a loss of power Docker gives 255, and the witness from begin-migration.sh is gone without having left its file.
  "exited 255") systemctl -q is-active cutover-migration-witness || state="interrupted 255" ;;
  exited*) [ ! -e /etc/cutover/migration-cut-short ] || state="interrupted ${state#* }" ;;
esac
echo "$state"
[ "$state" = "exited 0" ] || container_tail 40 cutover-migration
