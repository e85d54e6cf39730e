#!/bin/sh
# Pulls images, all at once, with one try for each registry. After the values below, standard input has six lines for each
# image: a key that is unique to the release and the image, the image's name, its registry, its name in a second registry,
# and a user name and a password in the form of printf's %b. The last four may be empty.
# Prints "engine <Docker's version as JSON>", and for each image either "pulled <key> <digest>" and "image <key> <JSON>", or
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
  stage=pull

  fail() {
    echo "failed $key $stage $(tail -n 4 "$folder/log" | tr '\n' ' ')"
    cat "$folder"/log* >&2
    exit 1
  }

  # The name by which the machine has the image once it is pulled.
  own_name() {
    if [ -n "$mirrored" ]; then echo "$local_name:${digest#*:}"; else echo "$name"; fi
  }

  # A spare may have the image already. Only a digest proves that it is the one that is asked for.
  is_here() {
    [ -n "$digest" ] && docker_api "images/$(own_name)/json" >/dev/null 2>&1
  }

  # `docker login` would write the same file, after a request of its own to the registry.
  use_login() {
    export DOCKER_CONFIG="$folder"
    pair=$(printf '%b:%b' "$username" "$password" | base64 -w 0)
    printf '{"auths":{"%s":{"auth":"%s"}}}' "${registry:-https://index.docker.io/v1/}" "$pair" >"$folder/config.json"
  }

  # A pull's error does not say whether the login is wrong or the image is missing. This fails if it is the login.
  try_login() {
    printf %b "$password" |
      docker login --username "$(printf %b "$username")" --password-stdin ${registry:+"$registry"} >"$log-login" 2>&1 && return
    stage=login
    mv "$log-login" "$log"
    return 1
  }

  ask_first() {
    : >"$log"
    if [ -n "$mirrored" ]; then pull_watched "$name" "$log"; else docker pull "$name" >"$log" 2>&1; fi
  }

  from_first() {
    [ -z "$username" ] || use_login
    echo "Pulling $name"
    ask_first && return
    [ -n "$username" ] && try_login || return 1
    rm -f "$log-login"
    # `docker login` may have trimmed the login, or exchanged it for a token. The pattern is on no command line.
    ! printf '"%s"\n' "$pair" | grep -qFf - "$folder/config.json" && ask_first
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

  case $name in
    *@*) digest=${name#*@} ;;
    *) digest= ;;
  esac
  if [ -s "$receipt" ]; then
    read -r digest _ <"$receipt"
  elif ! is_here; then
    mkdir -p "$folder"
    from_first || from_second || fail
    [ -n "$digest" ] || digest=$(sed -n 's/^Digest: //p' "$log")
    [ -n "$digest" ] || fail
    [ -z "$mirrored" ] || docker tag "$name" "$(own_name)" 2>>"$log" || fail
    echo "$digest" >&8
  fi
  echo "pulled $key $digest"
  printf 'image %s %s\n' "$key" "$(docker_api "images/$(own_name)/json" 2>/dev/null)" >"$descriptions/$key"
)

engine=$(docker_api version)
printf 'engine %s\n' "$engine"
# The descriptions are printed last, because two pulls that each printed a long line could cut each other's.
descriptions=$(mktemp -d /run/cutover-images.XXXXXX)
while IFS= read -r key; do
  IFS= read -r name
  IFS= read -r registry
  IFS= read -r mirrored
  IFS= read -r username
  IFS= read -r password
  pull "$key" "$name" "$registry" "$mirrored" "$username" "$password" &
done
wait
find "$descriptions" -type f -exec cat {} +
rm -r "$descriptions"
