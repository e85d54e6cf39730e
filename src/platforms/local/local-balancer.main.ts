// HAProxy's keeper. It starts HAProxy from the records whenever none runs, and passes each recorded move on to it. Since
// it alone does that, a command that is killed cannot leave the records and HAProxy apart.
import { EventEmitter, once } from "node:events";
import { watch } from "node:fs";
import { messageOf } from "../../contracts/errors.js";
import { systemClock } from "../../system/clock.js";
import { execa } from "../../system/execa.js";
import { identifyProcess } from "../../system/processes.js";
import { poll } from "../common.js";
import { answerParent, receiveOrders, STARTED } from "./detached.js";
import { command, CONFIG_FILE, MAP_FILE, requireHaproxy, runningSplit, splitEntry, writeFiles } from "./haproxy.js";
import { isAlive, listenError } from "./host.js";
import { addressRecords, socketOf, type Site } from "./records.js";

const START_MS = 10_000;
const LOOK_MS = 250;

const site = (await receiveOrders()) as Site;
const records = addressRecords(site);
const news = new EventEmitter();
let appliedMove: string | undefined;

const answers = (): Promise<boolean> => runningSplit(site).then(Boolean, () => false);

/** Throws the code of a port's error, or what HAProxy said. */
async function startHaproxy(): Promise<void> {
  const code = await listenError(site.port);
  if (code !== null) throw new Error(code);
  writeFiles(site);
  const haproxy = execa(requireHaproxy(site), ["-db", "-f", CONFIG_FILE], {
    cwd: records.folder,
    env: { CUTOVER_SOCKET: socketOf(site) },
    stdin: "ignore",
    stdout: "ignore",
    // Only what it says as it starts is of use. HAProxy runs on when execa stops reading.
    maxBuffer: 100_000,
  });
  if (haproxy.pid === undefined) throw (await haproxy).cause;
  void haproxy.then(() => news.emit("news"));
  const identity = identifyProcess(haproxy.pid);
  if (identity) records.write("haproxy", identity);
  await poll("host", START_MS, async () => !isAlive(identity) || (await answers()));
  if (isAlive(identity) && (await answers())) return;
  haproxy.kill("SIGKILL");
  const { stderr } = await haproxy;
  throw new Error(`HAProxy did not start: ${stderr.slice(-1000).trim()}`);
}

async function tend(): Promise<void> {
  if (!isAlive(records.read("haproxy"))) await startHaproxy();
  const move = records.read("split")?.move;
  if (move === appliedMove) return;
  await command(site, `set map ${MAP_FILE} split ${splitEntry(site)}`);
  appliedMove = move;
}

try {
  await tend();
} catch (error) {
  answerParent(messageOf(error));
  process.exit(1);
}
records.write("balancer", { process: identifyProcess(process.pid) });
records.keepFresh();
let hasNews = false as boolean;
news.on("news", () => (hasNews = true));
watch(records.folder, (_event, name) => name === "split.json" && news.emit("news")).on("error", () => undefined);
answerParent(STARTED);

// This keeper exits once the records name another one.
while (records.read("balancer")?.process?.pid === process.pid) {
  if (!hasNews) await once(news, "news", { signal: AbortSignal.timeout(LOOK_MS) }).catch(() => undefined);
  hasNews = false;
  await tend().catch(() => systemClock.sleep(LOOK_MS));
}
process.exit();
