import { readFileSync } from "node:fs";
import { shellWord } from "../../src/system/printable.js";
import { filesUnder, type Project } from "../support/project.js";
import type { Guest } from "./bed/guest.js";

/** None may be in a file on the runner, or where any user of the machine could read it. */
export async function expectSecretsHidden(project: Project, guest: Guest, secrets: string[]) {
  const stored = filesUnder(project.root).map((file) =>
    /node_modules$/.test(file) ? "" : readFileSync(file, "latin1"),
  );
  const seenByAnyone = await guest.exec(`cat /proc/[0-9]*/cmdline 2>/dev/null; cat /var/lib/cloud/instance/user-data.txt
    setpriv --reuid 65534 --regid 65534 --clear-groups grep -rsaF -e ${secrets.map(shellWord).join(" -e ")} /etc /var /run /tmp /home || true`);
  for (const secret of secrets) expect([...stored, seenByAnyone].filter((text) => text.includes(secret))).toEqual([]);
}
