#!/bin/sh
# Prints what Docker knows of an image that has been pulled, as JSON.
set -eu
. ./lib/docker.sh

IFS= read -r image

docker_api "images/$image/json"
