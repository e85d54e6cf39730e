#!/bin/sh
# Prints "<path> <content in base64>" for each file of the proxy's certificates and ACME account. The preview's certificate
# is left out, because it is of use only on this machine.
set -eu

IFS= read -r storage

cd "$storage" 2>/dev/null || exit 0
find acme certificates -type f ! -path 'certificates/local/*' ! -path '*/challenge_tokens/*' 2>/dev/null |
  while read -r file; do echo "$file $(base64 -w 0 "$file")"; done
