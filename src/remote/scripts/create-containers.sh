#!/bin/sh
# Makes the containers that standard input lists as JSON.
set -eu
. ./lib/python.sh

run_python "$(cat ./python/create_containers.py)"
