#!/bin/sh
# From now on, change.sh accepts changes only from this owner. A reboot forgets the claim, and the owner then claims again.
set -eu
. ./lib/lock.sh

IFS= read -r owner

lock_machine
grep -qs "^$owner " /run/cutover.claim || echo "$owner 0" >/run/cutover.claim
