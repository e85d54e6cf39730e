#!/bin/sh
# Makes the user that cutover logs in as. As a system user, it takes no id from the image's own users.
# The text below is in the user data of live machines, so any change to it would have them replaced.
# shellcheck disable=SC2164 # cloud-init runs it with `sh -e`.

[ ! -e /etc/cutover/admitted ] || exit 0
group=-U
if getent group @user@ >/dev/null; then group=-N; fi
id @user@ >/dev/null 2>&1 || useradd -r -m $group -s /bin/bash -p '*' @user@
cd "$(getent passwd @user@ | cut -d: -f6)"
umask 077
mkdir -p .ssh /etc/cutover /etc/sudoers.d
echo @authorized_key@ >>.ssh/authorized_keys
chown -R @user@: .ssh
echo '@user@ ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/cutover
# Some images come with ufw, whose rule for SSH locks out whoever tries six times in 30 s.
if ufw status 2>/dev/null | grep -Eq '^22/tcp +LIMIT +Anywhere'; then ufw allow 22/tcp || true; fi
touch @markers@ /etc/cutover/admitted
