#!/bin/sh
# Runs an ssh-agent in the current folder until standard input ends, and then removes the folder $1.
# cutover holds the other end of standard input, so this happens however cutover ends, even by SIGKILL.
ssh-agent -D -a agent &
# From here on only the agent holds standard output, so cutover sees it close if the agent fails to start.
exec >&-
read -r _
kill $!
wait
cd / && rm -rf "$1"
