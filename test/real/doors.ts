// Looking at a guest's doors. Nothing here sends anything to the metadata address: the rule is read.
import { once } from "node:events";
import { connect } from "node:net";
import type { Guest } from "./bed/guest.js";
import { run } from "./bed/programs.js";

/** A droplet without a key: root has an expired password. And an image that does its best to let passwords in. */
export const LAX_IMAGE = {
  "/var/lib/cloud/seed/nocloud/vendor-data": `#cloud-config\n${JSON.stringify({
    ssh_pwauth: true,
    disable_root: false,
    chpasswd: { expire: true, list: ["root:mailed-password"] },
    runcmd: ["chage -d 0 root"],
  })}\n`,
  "/etc/ssh/sshd_config.d/00-image.conf": [
    ...["PermitRootLogin yes", "PasswordAuthentication yes", "KbdInteractiveAuthentication yes"],
    ...[
      "AllowTcpForwarding no",
      "Match User root",
      "PasswordAuthentication yes",
      "KbdInteractiveAuthentication yes",
      "",
    ],
  ].join("\n"),
};

/** The ways to log in as root that sshd offers. Empty while it does not answer. */
export async function loginsOffered(host: string): Promise<string> {
  const options = [
    "BatchMode=yes",
    "PreferredAuthentications=none",
    "ConnectTimeout=2",
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
  ];
  const { stderr } = await run("ssh", ["-F", "/dev/null", ...options.flatMap((one) => ["-o", one]), `root@${host}`]);
  return /Permission denied \((.*)\)/.exec(stderr)?.[1] ?? "";
}

export async function expectNoPasswords(guest: Guest) {
  await guest.booted();
  expect(await loginsOffered(guest.hosts.public!)).toBe("publickey");
  expect(await guest.exec("chfn -f Root root; getent shadow root")).toMatch(/^root:\*:[1-9]/);
}

export async function hidesMetadata(guest: Guest): Promise<boolean> {
  return /hook forward.*ip daddr 169\.254\.169\.254 reject/s.test(await guest.exec("nft list ruleset"));
}

/** Whether a connection from that address of the bed gets through. */
export function isOpen(host: string, port: number, localAddress?: string): Promise<boolean> {
  const socket = connect({ host, port, localAddress });
  return once(socket, "connect", { signal: AbortSignal.timeout(700) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
