#!/bin/sh
# sshd takes the first value that it reads, and one in a Match block before any other. So a Match block in the first file
# that it includes outranks every drop-in. An sshd from before 8.2 has no Include, and gets plain lines at the top.
# cloud-init restarts sshd unless its own drop-in already agrees with `ssh_pwauth`.
# shellcheck disable=SC2059 # `no` is part of printf's format, which turns each \n into a line break.
# shellcheck disable=SC2164 # cloud-init runs it with `sh -e`.

cd /etc/ssh
no='PasswordAuthentication no\nKbdInteractiveAuthentication no\n'
top="${no}ChallengeResponseAuthentication no\n"
if grep -qi '^Include' sshd_config; then
  [ -e cutover.conf ] || [ ! -d sshd_config.d ] || echo 'PasswordAuthentication no' >>sshd_config.d/50-cloud-init.conf
  printf "Match all\n$no%s\n" @more_settings@ >cutover.conf
  top='Include /etc/ssh/cutover.conf\n'
fi
[ "$(head -n 1 sshd_config)" = '# cutover' ] || sed -i "1s|^|# cutover\n$top|" sshd_config
