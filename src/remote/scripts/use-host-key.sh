#!/bin/sh
# Has sshd use the key from make-host-key.sh in place of the one from the user data.
set -eu
. ./lib/lock.sh

lock_machine
for suffix in .pub ''; do
  cp "/etc/cutover/host-key$suffix" /etc/ssh/cutover-draft
  mv /etc/ssh/cutover-draft "/etc/ssh/ssh_host_ed25519_key$suffix"
done
chmod 644 /etc/ssh/ssh_host_ed25519_key.pub
# Newer versions of sshd read their keys only when they start.
systemctl try-reload-or-restart sshd.service 2>/dev/null || systemctl try-reload-or-restart ssh.service
