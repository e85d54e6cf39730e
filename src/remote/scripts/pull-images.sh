#!/bin/sh
# Pulls images, all at once, with one try for each registry. After the values below, standard input has six lines for each
# image: a key that is unique to the release and the image, the image's name, its registry, its name in a second registry,
# and a user name and a password in the form of printf's %b. The last four may be empty.
# Prints "engine <Docker's version as JSON>", and for each image "pulled <key> <digest> <architecture>" or
# "failed <key> <login or pull> <what Docker said of the first registry>".
set -eu
. ./lib/docker.sh

# An image that has a second registry is tagged "<local_name>:<digest>". Either registry is given up if the pull has printed
# nothing after `answer_seconds`, or nothing new for `stall_seconds`.
IFS= read -r local_name
IFS= read -r answer_seconds
IFS= read -r stall_seconds

# end_if_silent PID LOG. It ends by itself within a second of that process.
end_if_silent() (
  size=0 quiet=0
  while sleep 1 && kill -0 "$1"; do
    before=$size
    size=$(wc -c <"$2")
    if [ "$size" = "$before" ]; then quiet=$((quiet + 1)); else quiet=0; fi
    if [ "$size" = 0 ]; then limit=$answer_seconds; else limit=$stall_seconds; fi
    [ "$quiet" -ge "$limit" ] || continue
    echo "Gave up after $quiet seconds without progress." >>"$2"
    kill -KILL "$1"
  done
)

# pull_watched NAME LOG
pull_watched() (
  docker pull "$1" >>"$2" 2>&1 &
  pulling=$!
  # The watcher must hold neither the locks nor the connection.
  (exec >/dev/null 2>&1 8>&- 9>&- && end_if_silent "$pulling" "$2") &
  wait "$pulling" 2>/dev/null
)

# pull KEY NAME REGISTRY MIRRORED USERNAME PASSWORD. No registry is asked about an image that was already pulled under this key.
pull() (
  key=$1 name=$2 registry=$3 mirrored=$4 username=$5 password=$6
  receipt=/etc/cutover/pulled-$key
  # /run is in memory, so the login never reaches the disk.
  folder=/run/cutover-pull/$key
  log=$folder/log
  stage=login

  fail() {
    echo "failed $key $stage $(tail -n 4 "$folder/log" | tr '\n' ' ')"
    cat "$folder"/log* >&2
    exit 1
  }

  # A spare may have the image already. Only a digest proves that it is the one that is asked for.
  from_disk() {
    [ -n "$digest" ] || return
    if [ -n "$mirrored" ]; then local_image=$local_name:${digest#*:}; else local_image=$name; fi
    docker_api "images/$local_image/json" >/dev/null 2>&1 && name=$local_image mirrored=
  }

  from_first() {
    if [ -n "$username" ]; then
      export DOCKER_CONFIG="$folder"
      printf %b "$password" |
        docker login --username "$(printf %b "$username")" --password-stdin ${registry:+"$registry"} >"$log" 2>&1 || return
    fi
    stage=pull
    echo "Pulling $name"
    : >"$log"
    if [ -n "$mirrored" ]; then pull_watched "$name" "$log"; else docker pull "$name" >"$log" 2>&1; fi
  }

  from_second() {
    [ -n "$mirrored" ] || return
    name=$mirrored log=$folder/log-mirrored
    echo "Pulling $name"
    pull_watched "$name" "$log"
  }

  exec 8>>"$receipt"
  flock 8
  trap 'rm -rf "$folder"' EXIT
  # A signal, such as from a connection that has ended, would skip the trap above.
  trap 'exit 1' HUP PIPE TERM

  if [ ! -s "$receipt" ]; then
    mkdir -p "$folder"
    case $name in
      *@*) digest=${name#*@} ;;
      *) digest= ;;
    esac
    from_disk || from_first || from_second || fail
    [ -n "$digest" ] || digest=$(sed -n 's/^Digest: //p' "$log")
    architecture=$(docker image inspect --format '{{.Architecture}}' "$name" 2>>"$log") || fail
    [ -n "$digest" ] || fail
    [ -z "$mirrored" ] || docker tag "$name" "$local_name:${digest#*:}" 2>>"$log" || fail
    echo "$digest $architecture" >&8
  fi
  echo "pulled $key $(cat "$receipt")"
)

engine=$(docker_api version)
printf 'engine %s\n' "$engine"
while IFS= read -r key; do
  IFS= read -r name
  IFS= read -r registry
  IFS= read -r mirrored
  IFS= read -r username
  IFS= read -r password
  pull "$key" "$name" "$registry" "$mirrored" "$username" "$password" &
done
wait
