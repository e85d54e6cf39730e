// What must hold on a spare's guests.
import { shellWord } from "../../src/system/printable.js";
import type { Bed } from "./bed/bed.js";

/** No container, and none of the app's secrets or the registry's. Returns the names of the first guest's images. */
export async function expectBareSpare(bed: Bed, spare: { machines: { id: string }[] }): Promise<string> {
  const secrets = [bed.database.password, bed.registry.login.password].map(shellWord).join(" -e ");
  const guests = spare.machines.map(({ id }) => bed.guests().find((guest) => guest.id === id));
  for (const guest of guests) {
    const found = await guest.exec(
      `docker ps -aq; grep -rlsaF -e ${secrets} /etc /run /root /home /var/lib/cloud || true`,
    );
    expect(found).toBe("");
  }
  return guests[0].exec("docker image ls --format '{{.Repository}}'");
}
