// A cloud's firewall before a guest. It is on the bridge, so nothing in the guest sees it or can change it.
import type { Opening } from "../../support/clouds/network.js";
import { bedPath } from "./install.js";
import { runNow } from "./programs.js";

/** The guests' own nft, so that the host needs none. It acts on the bed's network namespace. */
function nft(commands: string[]) {
  runNow("chroot", [bedPath("docker-root"), "nft", commands.join("\n")]);
}

/** Drops every new TCP connection to the bridge's `port` that no opening lets in. With null, it lets everything through. */
export function filterPort(port: string, openings: Opening[] | null, balancer: string) {
  const table = `table bridge ${port.replace("-", "_")}`;
  const rules = openings?.flatMap(({ ports, from, admitsBalancer }) =>
    [...from.filter((network) => !network.includes(":")), ...(admitsBalancer ? [balancer] : [])].map(
      (source) => `ip saddr ${source} tcp dport ${ports} accept`,
    ),
  );
  const chain = rules && [
    `${table} { chain inbound { type filter hook postrouting priority 0`,
    `oifname != "${port}" accept`,
    ...rules,
    "tcp flags & (syn | ack) == syn drop",
    "}",
    "}",
  ];
  nft([`add ${table}`, `delete ${table}`, ...(chain ?? [])]);
}
