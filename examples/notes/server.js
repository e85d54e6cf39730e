// Lists the notes. Until the first migration has run there are none to list, and it fails its check.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const { PORT, DATABASE, CUTOVER_VERSION } = process.env;

const server = createServer(async (_request, response) => {
  const { notes } = JSON.parse(await readFile(DATABASE, "utf8"));
  response.writeHead(notes ? 200 : 503, { "content-type": "application/json", "x-version": CUTOVER_VERSION });
  response.end(`${JSON.stringify(notes ?? { error: "not migrated" })}\n`);
});

server.listen(Number(PORT), "127.0.0.1");
process.on("SIGTERM", () => server.close());
