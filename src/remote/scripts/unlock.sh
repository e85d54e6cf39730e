#!/bin/sh
# Gives up the lock that change.sh has taken, so that the next change need not wait for the rest of this one.
set -eu

flock -u 9
