// The only DNS server in the bed's namespaces. A name's address is the text of the file of that name in /run/bed/names.
// /etc/hosts would not do: Go programs such as Pebble go on using an old copy of it for seconds.
import { createSocket } from "node:dgram";
import { readFileSync } from "node:fs";

const HEADER = 12;
const TYPE_A = 1;
const NO_SUCH_NAME = 3;
/** Points at the question's name, and has the type A, the class IN, no time to live and four bytes. */
const RECORD = Buffer.from("c00c00010001000000000004", "hex");

function addressOf(name) {
  try {
    return readFileSync(`/run/bed/names/${encodeURIComponent(name.toLowerCase())}`, "utf8");
  } catch {
    return null;
  }
}

function replyTo(query) {
  const labels = [];
  let at = HEADER;
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString("latin1", at + 1, at + 1 + query[at]));
  const address = addressOf(labels.join("."));
  const answers = address && query[at + 2] === TYPE_A ? [RECORD, Buffer.from(address.split(".").map(Number))] : [];
  const flags = [0x85, 0x80 | (address ? 0 : NO_SUCH_NAME)];
  const header = Buffer.from([query[0], query[1], ...flags, 0, 1, 0, answers.length / 2, 0, 0, 0, 0]);
  return Buffer.concat([header, query.subarray(HEADER, at + 5), ...answers]);
}

const socket = createSocket("udp4");
// A guest may be gone by the time of its reply.
socket.on("message", (query, { port, address }) => socket.send(replyTo(query), port, address, () => {}));
socket.bind(53);
