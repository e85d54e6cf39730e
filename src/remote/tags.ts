// What an image's name stands for in its registry today. The machine asks, since the runner may have no way there.
import type { RegistryLogin } from "../contracts/remote.js";
import { sh } from "../system/sh.js";
import { python } from "./python.js";

/** Docker pulls nothing for this, and keeps no login. */
const PROGRAM = String.raw`
import base64

def main(image):
    login = base64.urlsafe_b64encode(sys.stdin.buffer.read()).decode()
    print(get("distribution/%s/json" % image, headers={"X-Registry-Auth": login}, timeout=5)["Descriptor"]["digest"])
`;

/** Prints the digest, or fails. */
export function askRegistry(image: string, login: Omit<RegistryLogin, "image"> | null): string {
  const auth = JSON.stringify({ username: login?.username, password: login?.password });
  return `${sh`printf %s ${auth}`.trim()} | ${python(PROGRAM, image)}`;
}
