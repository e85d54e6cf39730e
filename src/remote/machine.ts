// Scripts for any machine: its host key, the guard on changes, and its last lines of output.
import { sh } from "../system/sh.js";
import { TAILS } from "./last-lines.js";

/** Only root can open it. */
const HOME = "/etc/cutover";

/** A script's exit code where another has overtaken it. */
export const OVERTAKEN = 75;

/** One change at a time, so that a repeat waits for a script that outlived its connection. */
const LOCK = "exec 9>/run/cutover.lock\nflock 9\n";

export const MAKE_HOST_KEY =
  LOCK +
  sh`
    cd ${HOME}
    if [ ! -e host-key ]; then
      rm -f draft draft.pub
      ssh-keygen -q -t ed25519 -N '' -C '' -f draft
      mv draft.pub host-key.pub
      mv draft host-key
    fi
    cat host-key.pub
  `;

/** Newer versions of sshd read their keys only when they start. */
export const USE_HOST_KEY =
  LOCK +
  sh`
    for suffix in .pub ''; do
      cp ${HOME}/host-key$suffix /etc/ssh/cutover-draft
      mv /etc/ssh/cutover-draft /etc/ssh/ssh_host_ed25519_key$suffix
    done
    chmod 644 /etc/ssh/ssh_host_ed25519_key.pub
    systemctl try-reload-or-restart sshd.service 2>/dev/null || systemctl try-reload-or-restart ssh.service
  `;

/** A reboot forgets the claim, and whoever had it claims again. */
export function claim(owner: string): string {
  return LOCK + sh`grep -qs '^${owner} ' /run/cutover.claim || echo '${owner} 0' >/run/cutover.claim`;
}

/** Runs the script only if `owner` has the claim, and has not sent a later one that came first. */
export function guarded(owner: string, number: number, script: string): string {
  const guard = sh`
    [ -e /run/cutover.claim ] || exit ${OVERTAKEN}
    read -r owner last </run/cutover.claim
    [ "$owner" = ${owner} ] && [ "$last" -lt ${number} ] || exit ${OVERTAKEN}
    echo '${owner} ${number}' >/run/cutover.claim
  `;
  return LOCK + guard + script;
}

/** It exists on a machine that has no user data but cutover's. */
export const NO_BOOT_SCRIPT = `${HOME}/no-boot-script`;

/** It has the number of workers, once the containers have been made. */
export const WORKER_COUNT = `${HOME}/workers`;

export const BOOT_LOG = "/var/log/cloud-init-output.log";

/** Defines `units` and `containers`, which list what the boot script or cutover has set up. */
export const LISTINGS = sh`
  units() { find /etc/systemd/system -maxdepth 1 -type f -name '*.service' ! -name '*@.service' -newer ${HOME}/admitted -printf '%f\n'; }
  containers() {
    if systemctl -q is-active docker; then timeout 10 docker ps -a --format '{{.Names}}' | grep -v '^cutover-exec-' | sort; fi
  }
`;

export type Source = { kind: "boot" } | { kind: "unit" | "container"; name: string };

export function linesOf(source: Source, count: number): string {
  if (source.kind === "boot") return sh`tail -n ${count} ${BOOT_LOG}`;
  return source.kind === "unit"
    ? TAILS + sh`unit_tail ${count} ${source.name}`
    : TAILS + sh`container_tail ${count} ${source.name}`;
}

/** Defines `show NAME COMMAND…`, `show_container NAME`, `show_unit NAME` and `merge`, which all that they print goes through. */
const SHOW_ONCE = sh`
  follow=
  show() { echo "==> $1 <=="; shift; "$@" 2>&1 || true; }
  show_container() {
    [ "$(docker inspect --format '{{.State.Status}}' "$1")" = created ] || show "\${1#cutover-}" container_tail $count "$1"
  }
  show_unit() { show "$1" unit_tail $count "$1"; }
  merge() { cat; }
`;

/** The same, with a heading whenever another source speaks. Docker stops following a container that exits, even to restart. */
const SHOW_FOLLOWING = sh`
  follow=-f
  show() {
    { shift; "$@" 2>&1; } | grep -aH --line-buffered --label="$(echo "$1" | tr : -)" '' &
    # So that its earlier lines stay together.
    sleep 0.2
  }
  through_restarts() {
    docker logs -f --tail $count "$1" || true
    since=$(date +%s.%N)
    while sleep 2; do
      systemctl -q is-active docker || continue
      docker logs -f --since $since "$1" || containers | grep -qxF "$1" || ! systemctl -q is-active docker || return 0
      since=$(date +%s.%N)
    done
  }
  show_container() { show "\${1#cutover-}" through_restarts "$1"; }
  show_unit() { show "$1" journalctl -f --no-pager -q -o cat -n $count -u "$1"; }
  merge() {
    last=
    while IFS= read -r line; do
      [ "\${line%%:*}" = "$last" ] || { last=\${line%%:*}; echo "==> $last <=="; }
      printf '%s\n' "\${line#*:}"
    done
  }
`;

/** The app and its workers where there is a service, and otherwise all that the boot script has set up. */
export function logs(count: number, follow: boolean): string {
  const script = sh`
    count=${count}
    names=$(containers | grep -vx cutover-proxy || true)
    {
      if ! echo "$names" | grep -qx cutover-app; then
        show boot tail $follow -n $count ${BOOT_LOG}
        for name in $(units); do show_unit "$name"; done
      fi
      for name in $(echo "$names" | sort -r); do show_container "$name"; done
      if command -v docker >/dev/null && ! systemctl -q is-active docker; then
        show "Docker, which is not running" journalctl $follow --no-pager -q -o cat -n 20 -u docker
      fi
    } | merge
  `;
  return LISTINGS + (follow ? SHOW_FOLLOWING : TAILS + SHOW_ONCE) + script;
}
