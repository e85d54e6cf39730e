#!/bin/sh
# Stops the containers that have one of these roles, and prints as JSON which of them were cut short.
set -eu
. ./lib/python.sh

IFS= read -r roles

# shellcheck disable=SC2086 # Each role is one argument.
run_python "$(cat ./python/stop_containers.py)" $roles
