import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { mendFirstCall } from "../../src/platforms/local/plugin-relay.js";
import { executablePath } from "../../src/system/paths.js";
import { pluginScript } from "../support/plugins/shim.js";
import { until } from "../support/until.js";

const [DATA, HEADERS, RESET, SETTINGS, GO_AWAY] = [0, 1, 3, 4, 7];

const frame = (type: number, flags: number, stream: number, payload: number[]) =>
  Buffer.from([0, 0, payload.length, type, flags, 0, 0, 0, stream, ...payload]);
const literal = (text: string) => [text.length, ...Buffer.from(text)];
const call = (stream: number, path: number[]) =>
  frame(HEADERS, 4, stream, [0x83, 0x86, ...path, 0x41, ...literal("plugin"), 0x5f, ...literal("application/grpc")]);

const OPENING = Buffer.concat([Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), frame(SETTINGS, 0, 0, [])]);
const [EMPTY_PATH, ROOT_PATH, REAL_PATH] = [[0x45, 0], [0x84], [0x45, ...literal("/Handshake")]];

test.each([1, 7, 1000])("only the first call's empty path is changed, in chunks of %d bytes", async (size) => {
  const rest = Buffer.concat([frame(DATA, 1, 1, [0x83, 0x86, ...EMPTY_PATH]), call(3, EMPTY_PATH), Buffer.from([0])]);
  const bytes = (path: number[]) => Buffer.concat([OPENING, call(1, path), rest]);
  function relayed(all: Buffer) {
    const starts = [...all.keys()].filter((index) => index % size === 0);
    return buffer(mendFirstCall(Readable.from(starts.map((start) => all.subarray(start, start + size)))));
  }

  expect((await relayed(bytes(EMPTY_PATH))).toString("hex")).toBe(bytes(ROOT_PATH).toString("hex"));
  expect((await relayed(bytes(REAL_PATH))).toString("hex")).toBe(bytes(REAL_PATH).toString("hex"));
});

/** The type of the frame with which a plugin meets the engine's first call. */
async function answerOf(script: string) {
  const plugin = spawn(process.execPath, [script, "127.0.0.1:9"], { env: process.env });
  const closed = once(plugin, "close");
  try {
    const [port] = await once(plugin.stdout, "data");
    let received = Buffer.alloc(0);
    const socket = connect(Number(port), "127.0.0.1").on("error", () => {});
    socket.on("data", (chunk) => (received = Buffer.concat([received, chunk])));
    socket.write(Buffer.concat([OPENING, call(1, EMPTY_PATH)]));
    return await until("the call is answered", () => {
      for (let at = 0; at + 9 <= received.length; at += 9 + received.readUIntBE(at, 3)) {
        if ([HEADERS, RESET, GO_AWAY].includes(received[at + 3])) return received[at + 3];
      }
    });
  } finally {
    plugin.kill("SIGKILL");
    await closed;
  }
}

test("the plugin answers the call with which the engine tests it, and so do the stand-ins", async () => {
  expect(await answerOf(executablePath("local-plugin"))).toBe(HEADERS);
  expect([HEADERS, RESET]).toContain(await answerOf(pluginScript("things")));
});
