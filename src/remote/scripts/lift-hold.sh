#!/bin/sh
# Lets new connections in again, and turns keep-alive back on.
set -eu
. ./lib/hold.sh

IFS= read -r turn

take_turn "$turn"
keep_alive_on
nft "$(rules_to_remove_hold)"
