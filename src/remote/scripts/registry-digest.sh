#!/bin/sh
# Prints the digest that an image's name has in its registry today. The rest of standard input is the login, as JSON.
set -eu
. ./lib/python.sh

IFS= read -r image

run_python "$(cat ./python/registry_digest.py)" "$image"
