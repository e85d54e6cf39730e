#!/bin/sh
# Runs the rest of standard input as a script, under the machine's lock. It exits with 75 instead if the owner does not have
# the claim, or if a later change of the same owner has arrived first.
set -eu
. ./lib/lock.sh

IFS= read -r owner
IFS= read -r number

lock_machine
[ -e /run/cutover.claim ] || exit 75
read -r claimant last_number </run/cutover.claim
if [ "$claimant" != "$owner" ] || [ "$last_number" -ge "$number" ]; then exit 75; fi
echo "$owner $number" >/run/cutover.claim
exec sh -eus
