// What a machine's `bootcmd` does to close its doors. That runs at every boot, before sshd and Docker start.
import type { Door } from "../contracts/doors.js";
import { sh } from "../system/sh.js";
import { NO_PASSWORD_KEYS, refusePasswords } from "../system/sshd.js";
import type { Addition } from "../system/user-data.js";

/** Checks behind a balancer need this, and a hardened image turns it off. The user has sudo, so it gains nothing else. */
const FORWARDING = ["AllowTcpForwarding yes", "DisableForwarding no", "PermitOpen any"];

/**
 * Vendor data sets root's password after `bootcmd`, and may expire it, which stops chfn, sudo and logins by key. So root is
 * locked again before the user's scripts, and once more after them and `runcmd`. A later boot leaves alone a password that
 * the owner has set for the cloud's recovery console.
 */
const LOCK_ROOT = sh`
  if [ ! -e /etc/cutover/lock-root ]; then
    printf '#!/bin/sh\nusermod -p "*" root\n' >/etc/cutover/lock-root
    chmod 700 /etc/cutover/lock-root
    /etc/cutover/lock-root
    for to in /var/lib/cloud/scripts/per-instance /var/lib/cloud/instance/scripts; do
      mkdir -p $to
      ln -sf /etc/cutover/lock-root $to/zz-cutover
    done
  fi
`;

/**
 * Only forwarded packets are refused, so the machine's own agents keep their access. Docker leaves both places alone. It
 * runs the script at each start too, since a bare image gets nft or iptables only with Docker.
 */
const HIDE_METADATA = sh`
  cat >/etc/cutover/hide-metadata <<'END'
  #!/bin/sh
  if command -v nft >/dev/null; then nft -f - <<RULES
  table inet cutover_metadata
  flush table inet cutover_metadata
  table inet cutover_metadata {
  chain forward {
  type filter hook forward priority -10
  ip daddr 169.254.169.254 reject
  ip6 daddr fd00:ec2::254 reject
  }
  }
  RULES
  elif command -v iptables >/dev/null; then
  rule='PREROUTING -w -t raw -d 169.254.169.254 -j DROP'
  iptables -C $rule 2>/dev/null || iptables -I $rule
  fi
  END
  chmod 700 /etc/cutover/hide-metadata
  unit=/etc/systemd/system/docker.service.d
  if [ ! -e $unit/cutover.conf ]; then
    mkdir -p $unit
    printf '[Service]\nExecStartPre=/bin/sh /etc/cutover/hide-metadata\n' >$unit/cutover.conf
    ! command -v dockerd >/dev/null || systemctl daemon-reload
  fi
  /etc/cutover/hide-metadata
`;

/** The commands need the folder /etc/cutover. */
export function closing(doors: Door[], user: string): Addition {
  const hasNoPasswords = doors.includes("password");
  const commands = [
    ...(hasNoPasswords ? [refusePasswords([`Match User ${user}`, ...FORWARDING]), LOCK_ROOT] : []),
    ...(doors.includes("metadata") ? [HIDE_METADATA] : []),
  ];
  return { commands, keys: hasNoPasswords ? NO_PASSWORD_KEYS : {} };
}
