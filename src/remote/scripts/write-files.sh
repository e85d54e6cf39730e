#!/bin/sh
# Writes files that only root can read. Standard input has two lines for each: its path, and its text in the form of printf's %b.
set -eu
umask 077

while IFS= read -r path; do
  IFS= read -r text
  [ -d "${path%/*}" ] || mkdir -p "${path%/*}"
  printf %b "$text" >"$path"
done
