#!/bin/sh
# Prints the end of the proxy's own log, in which each line is JSON.
set -eu

docker logs --tail 200 cutover-proxy 2>&1
