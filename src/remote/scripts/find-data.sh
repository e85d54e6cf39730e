#!/bin/sh
# Prints, as JSON, what would be lost with this machine.
set -eu
. ./lib/python.sh

run_python "$(cat ./python/find_data.py)"
