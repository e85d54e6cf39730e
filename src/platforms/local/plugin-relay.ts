// The engine tests a new plugin with a call whose `:path` is empty, and wants any answer but a closed connection. The
// HTTP/2 library in Node 24 closes the connection at such a call, and the engine then tries again for 10 s. So the engine
// reaches the plugin through a relay, which gives that call a path.
//
// It imports only Node's own modules, because the tests' stand-in plugins run it without a build.
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";

/** The engine looks for a plugin nowhere else. */
const HOST = "127.0.0.1";

const PREFACE_BYTES = 24;
/** A frame starts with its payload's length in 3 bytes, its type, its flags and its stream. */
const FRAME_HEADER_BYTES = 9;
const HEADERS_TYPE = 1;

/** In HPACK: `:method: POST`, `:scheme: http`, and then an empty `:path` or "/". */
const WITHOUT_PATH = Buffer.from([0x83, 0x86, 0x45, 0x00]);
const WITH_PATH = Buffer.from([0x83, 0x86, 0x84]);

/** Only for a connection's first headers: the entry that HPACK's table then lacks is its oldest, so no index shifts. */
function withPath(frame: Buffer): Buffer {
  const payload = frame.subarray(FRAME_HEADER_BYTES);
  if (!payload.subarray(0, WITHOUT_PATH.length).equals(WITHOUT_PATH)) return frame;
  const mended = Buffer.concat([
    frame.subarray(0, FRAME_HEADER_BYTES),
    WITH_PATH,
    payload.subarray(WITHOUT_PATH.length),
  ]);
  mended.writeUIntBE(mended.length - FRAME_HEADER_BYTES, 0, 3);
  return mended;
}

/** What the engine sends on one connection, in which nothing but the first call's empty path is changed. */
export async function* mendFirstCall(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held = Buffer.alloc(0);
  let awaited: "preface" | "headers" | "nothing" = "preface";
  const nextLength = (): number => {
    if (awaited === "preface") return PREFACE_BYTES;
    if (awaited === "nothing") return held.length;
    return held.length < FRAME_HEADER_BYTES ? Infinity : FRAME_HEADER_BYTES + held.readUIntBE(0, 3);
  };
  for await (const chunk of chunks) {
    held = Buffer.concat([held, chunk]);
    while (held.length > 0 && held.length >= nextLength()) {
      const part = held.subarray(0, nextLength());
      held = held.subarray(part.length);
      const isFirstCall = awaited === "headers" && part[3] === HEADERS_TYPE;
      if (isFirstCall) awaited = "nothing";
      else if (awaited === "preface") awaited = "headers";
      yield isFirstCall ? withPath(part) : part;
    }
  }
}

function relay(engine: Socket, port: number): void {
  const plugin = connect({ host: HOST, port, noDelay: true });
  // A failure closes both sockets, which is how the engine learns of it.
  pipeline(engine, mendFirstCall, plugin, engine).catch(() => undefined);
}

/** The SDK's `main` tells its port only by logging it, for the engine to read. */
async function loggedPort(start: () => Promise<void>): Promise<number> {
  const original = globalThis.console;
  let port = NaN;
  globalThis.console = { ...original, log: (text: unknown) => (port = Number(text)) };
  await start().finally(() => (globalThis.console = original));
  if (Number.isInteger(port)) return port;
  throw new Error("This version of @pulumi/pulumi tells a plugin's port in an unknown way.");
}

/** `start` calls the `main` of `@pulumi/pulumi/provider`. */
export async function serveBehindRelay(start: () => Promise<void>): Promise<void> {
  const port = await loggedPort(start);
  const server = createServer({ noDelay: true }, (engine) => relay(engine, port)).listen(0, HOST);
  await once(server.unref(), "listening");
  process.stdout.write(`${(server.address() as AddressInfo).port}\n`);
}
