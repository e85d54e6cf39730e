// The last lines of an instance's console, where cloud-init also writes what a boot script prints.
import { messageOf } from "../../contracts/errors.js";
import { withoutCutLine } from "../../system/cut-lines.js";
import { withinTimeLimit } from "../../system/deadline.js";
import { lastLines } from "../../system/printable.js";
import { mask, maskCutShort } from "../../system/secrets.js";
import { cloudCodeOf } from "../cloud.js";
import type { Ec2Client } from "./client.js";

const WAIT_MS = 15_000;
/** EC2 keeps the last 64 KB, wherever they begin. */
const NEARLY_FULL_BYTES = 60_000;
const MOST_LINES = 50;
const MOST_CHARACTERS = 3800;
/** cloud-init prints the host's public keys after the boot script, and they would crowd its last lines out. */
const HOST_KEYS = /^.*-----BEGIN SSH HOST KEY (\w+)-----$[^]*?-----END SSH HOST KEY \1-----$/gm;

async function read(client: Ec2Client, InstanceId: string, signal: AbortSignal): Promise<string> {
  const ask = async (Latest: true | undefined): Promise<string> => {
    const input = { InstanceId, Latest };
    const reply = await client.retried("GetConsoleOutput", input, signal);
    return Buffer.from(reply?.Output ?? "", "base64").toString();
  };
  // Only Nitro instances have the latest output. The others have what EC2 posted some minutes after their start.
  return ask(true).catch((error: unknown) => {
    if (cloudCodeOf(error)?.startsWith("Unsupported")) return ask(undefined);
    throw error;
  });
}

function ending(output: string): string {
  const whole = Buffer.byteLength(output) < NEARLY_FULL_BYTES ? output : withoutCutLine(output);
  // A console ends its lines with CR LF, in which a secret of several lines would not be recognised.
  const text = mask(maskCutShort(whole).replace(/\r+\n?/g, "\n"));
  const withoutBlanks = text.replace(HOST_KEYS, "").replace(/^\s*\n/gm, "");
  return lastLines(withoutBlanks, MOST_LINES).slice(-MOST_CHARACTERS);
}

/** It does not fail: where there is no output, it says why. */
export async function consoleOutput(client: Ec2Client, id: string): Promise<string> {
  try {
    const lines = ending(await withinTimeLimit(WAIT_MS, null, (signal) => read(client, id, signal)));
    return lines
      ? `The console of ${id} ends with:\n${lines}`
      : `EC2 has no console output for ${id} yet. It can take some minutes to appear.`;
  } catch (error) {
    return `The console of ${id} could not be read: ${messageOf(error)}`;
  }
}
