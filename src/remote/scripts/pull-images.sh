#!/bin/sh
# Pulls images, all at once. Standard input has five lines for each: a key that is unique to the release and the image, the
# image's name, its registry, and a user name and a password in the form of printf's %b. The last three may be empty.
# Prints "engine <Docker's version as JSON>", and for each image "pulled <key> <digest> <architecture>" or
# "failed <key> <login or pull>".
set -eu
. ./lib/docker.sh

# pull KEY NAME REGISTRY USERNAME PASSWORD. The registry is not asked about an image that was already pulled under this key.
pull() (
  key=$1 name=$2 registry=$3 username=$4 password=$5
  receipt=/etc/cutover/pulled-$key
  # /run is in memory, so the login never reaches the disk.
  folder=/run/cutover-pull/$key
  log=$folder/log

  fail() {
    echo "failed $key $1"
    cat "$log" >&2
    exit 1
  }

  exec 8>>"$receipt"
  flock 8
  trap 'rm -rf "$folder"' EXIT
  # A signal, such as from a connection that has ended, would skip the trap above.
  trap 'exit 1' HUP PIPE TERM

  if [ ! -s "$receipt" ]; then
    mkdir -p "$folder"
    if [ -n "$username" ]; then
      export DOCKER_CONFIG="$folder"
      printf %b "$password" |
        docker login --username "$(printf %b "$username")" --password-stdin ${registry:+"$registry"} >"$log" 2>&1 || fail login
    fi
    echo "Pulling $name"
    for try in 1 2 3; do
      if docker pull "$name" >"$log" 2>&1; then break; fi
      may_pass='timeout|connection re(set|fused)|EOF|status: 5[0-9][0-9]|temporary failure|server misbehaving'
      if [ $try = 3 ] || ! grep -Eqi "$may_pass" "$log"; then fail pull; fi
      sleep $try
    done
    architecture=$(docker image inspect --format '{{.Architecture}}' "$name")
    digest=$(sed -n 's/^Digest: //p' "$log")
    [ -z "$digest" ] || echo "$digest $architecture" >&8
  fi
  echo "pulled $key $(cat "$receipt")"
)

engine=$(docker_api version)
printf 'engine %s\n' "$engine"
while IFS= read -r key; do
  IFS= read -r name
  IFS= read -r registry
  IFS= read -r username
  IFS= read -r password
  pull "$key" "$name" "$registry" "$username" "$password" &
done
wait
