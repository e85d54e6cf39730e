// What keeps a machine's sshd from accepting passwords.
import { sh } from "./sh.js";

/** For the cloud-config. An expired password would stop chfn, which packages run, and root's logins by key. */
export const NO_PASSWORD_KEYS = { ssh_pwauth: false, chpasswd: { expire: false } };

/**
 * A script for `bootcmd`. sshd takes the first value that it reads, and one in a Match block before any other. So a Match
 * block in the first file that it includes outranks every drop-in, and `more` goes there too. An sshd from before 8.2 has no
 * Include, and gets plain lines at the top. cloud-init restarts sshd unless its own drop-in already agrees with `ssh_pwauth`.
 */
export function refusePasswords(more: string[] = []): string {
  return sh`
    cd /etc/ssh
    no='PasswordAuthentication no\nKbdInteractiveAuthentication no\n'
    top="\${no}ChallengeResponseAuthentication no\n"
    if grep -qi '^Include' sshd_config; then
      [ -e cutover.conf ] || [ ! -d sshd_config.d ] || echo 'PasswordAuthentication no' >>sshd_config.d/50-cloud-init.conf
      printf "Match all\n$no%s\n" ${more.join("\n")} >cutover.conf
      top='Include /etc/ssh/cutover.conf\n'
    fi
    [ "$(head -n 1 sshd_config)" = '# cutover' ] || sed -i "1s|^|# cutover\n$top|" sshd_config
  `;
}
