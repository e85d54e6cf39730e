#!/bin/sh
# Prints the config of an image that has been pulled, as JSON.
set -eu

IFS= read -r image

docker image inspect --format '{{json .Config}}' "$image"
