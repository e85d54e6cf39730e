#!/bin/sh
# Installs Docker, curl and nftables where they are missing, and starts Docker.
set -eu
umask 022

# Runs a command of the package manager, and tries again while its lock is taken. A machine's own first update holds the lock
# on apt's lists, and apt has no option to wait for that one.
when_unlocked() (
  for _ in $(seq 100); do
    if output=$("$@" 2>&1); then exit 0; fi
    echo "$output" | grep -Eqi 'could not get lock|unable to (lock|acquire)|lock.* another process' || break
    echo "Waiting for the package manager's lock"
    sleep 3
  done
  echo "$output" >&2
  exit 1
)

has() {
  command -v "$1" >/dev/null
}

apt_install() {
  when_unlocked apt-get -q -y --no-install-recommends install "$@"
}

dnf_install() {
  when_unlocked "$(command -v dnf || echo yum)" -y install "$@"
}

export DEBIAN_FRONTEND=noninteractive
# While this file exists, Docker may be only half installed.
unfinished=/etc/cutover/installing
has docker || touch $unfinished

if [ -e $unfinished ] || ! has curl; then
  echo "Installing Docker"
  if [ -e $unfinished ]; then needs_docker=yes; else needs_docker=; fi
  if has apt-get; then
    when_unlocked dpkg --configure -a
    when_unlocked apt-get -q update
    # Since Debian 13 the command is a package of its own.
    client=$(apt-cache search --names-only '^docker-cli$' | cut -d ' ' -f 1)
    apt_install curl ca-certificates nftables ${needs_docker:+docker.io $client}
  else
    dnf_install /usr/bin/curl nftables ${needs_docker:+docker}
  fi
  rm -f $unfinished
elif ! has nft; then
  echo "Installing nftables"
  # A failure is ignored: only the hold needs nftables, and the hold reports it if it is missing.
  if ! has apt-get; then
    dnf_install nftables || true
  elif when_unlocked apt-get -q update; then
    apt_install nftables || true
  fi
fi

systemctl start docker &
systemctl -q is-enabled docker || systemctl -q enable docker
wait $!
