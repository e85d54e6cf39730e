// From a reply's bytes to its text.
import { brotliDecompressSync, unzipSync } from "node:zlib";
import { codeOf } from "../contracts/errors.js";

const LARGEST_BODY = 2 ** 20;
const TOO_LARGE = "the reply is larger than 1 MiB";

/** No check asks for compression, but static files are often served with it regardless. */
function decompress(bytes: Buffer, encoding: string): Buffer {
  if (bytes.length === 0 || !["gzip", "x-gzip", "deflate", "br"].includes(encoding)) return bytes;
  try {
    return (encoding === "br" ? brotliDecompressSync : unzipSync)(bytes, { maxOutputLength: LARGEST_BODY });
  } catch (error) {
    const isTooLarge = codeOf(error) === "ERR_BUFFER_TOO_LARGE";
    throw new Error(isTooLarge ? TOO_LARGE : `the reply is not valid ${encoding}`, { cause: error });
  }
}

/** A byte order mark outranks the declared charset, and is left out of the text. */
function decode(bytes: Buffer, contentType: string): string {
  const marks = { efbbbf: "utf-8", fffe: "utf-16le", feff: "utf-16be" };
  const marked = Object.entries(marks).find(([mark]) => bytes.toString("hex", 0, 3).startsWith(mark))?.[1];
  try {
    return new TextDecoder(marked ?? /charset="?([\w-]+)/i.exec(contentType)?.[1]).decode(bytes);
  } catch {
    return bytes.toString();
  }
}

export async function readBody(stream: AsyncIterable<Buffer>, headers: Record<string, string>): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LARGEST_BODY) throw new Error(TOO_LARGE);
    chunks.push(chunk);
  }
  const bytes = decompress(Buffer.concat(chunks), headers["content-encoding"]?.toLowerCase() ?? "");
  return decode(bytes, headers["content-type"] ?? "");
}
