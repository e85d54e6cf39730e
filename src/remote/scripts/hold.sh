#!/bin/sh
# Empties the machine of its visitors' connections for a move, or ends that. hold.py says what each action prints.
set -eu
. ./lib/python.sh

IFS= read -r action
IFS= read -r order

run_python "$(cat ./python/hold.py)" "$action" "$order"
