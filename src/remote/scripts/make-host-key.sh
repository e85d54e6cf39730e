#!/bin/sh
# Makes a host key that never leaves the machine, unless there is one, and prints its public half.
set -eu
. ./lib/lock.sh

lock_machine
cd /etc/cutover
if [ ! -e host-key ]; then
  rm -f draft draft.pub
  ssh-keygen -q -t ed25519 -N '' -C '' -f draft
  mv draft.pub host-key.pub
  mv draft host-key
fi
cat host-key.pub
