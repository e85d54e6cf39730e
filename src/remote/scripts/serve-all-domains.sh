#!/bin/sh
# Has the proxy get a certificate for each domain that lacks one. A forced reload makes Caddy read its storage again, and try
# at once where it was waiting to. It also ends WebSockets.
set -eu

IFS= read -r is_forced

cp /var/lib/cutover/all-domains.json /var/lib/cutover/proxy.json
if [ "$is_forced" = true ]; then force=--force; else force=; fi
docker exec cutover-proxy caddy reload $force --config /var/lib/cutover/proxy.json
