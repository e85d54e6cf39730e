#!/bin/sh
# Prints "seen yes" as soon as the marker arrives from the network, or "seen no" after `ms`. A machine that cannot tell
# prints nothing.
set -eu
. ./lib/python.sh

IFS= read -r marker
IFS= read -r ms

run_python "$(cat ./python/await_marker.py)" "$marker" "$ms" || true
