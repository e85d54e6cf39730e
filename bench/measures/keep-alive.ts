// What one switch does to keep-alive clients, with and without a hook that has blue close their connections first.
import { Agent, get, type ClientRequest, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { code } from "../../test/support/config-text.js";
import { median, type Row } from "../support/report.js";
import { newSite, PLATFORMS, type Site } from "../support/rig.js";
import { alternate } from "../support/timing.js";

const CLIENTS = 20;
const PAUSE_MS = 200;

const RECIPE = code(`async ({ from, url, signal }) => {
  if (!from) return;
  await fetch(new URL("/keep-alive/off", url), { method: "POST", signal });
  await new Promise((resolve) => setTimeout(resolve, ${PAUSE_MS * 2}));
}`);

function send(url: string, agent: Agent): Promise<{ request: ClientRequest; reply: IncomingMessage }> {
  return new Promise((resolve, reject) => {
    const request = get(url, { agent, signal: AbortSignal.timeout(30_000) }, (reply) => {
      reply
        .resume()
        .on("error", reject)
        .on("end", () => resolve({ request, reply }));
    }).on("error", reject);
  });
}

/**
 * A stand-in resets idle connections at once, and Node then opens new ones unnoticed. Behind a real cloud a client learns
 * of the move only by sending, so a request counts as broken also if the connection that was kept for it is gone.
 */
async function client(url: string, isOver: () => boolean): Promise<number> {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  let broken = 0;
  let wasKept = false;
  await sleep(Math.random() * PAUSE_MS);
  while (!isOver()) {
    const sent = await send(url, agent).catch(() => null);
    if (sent?.reply.statusCode !== 200 || (wasKept && !sent.request.reusedSocket)) broken++;
    wasKept = sent !== null && sent.reply.headers.connection !== "close";
    await sleep(PAUSE_MS);
  }
  agent.destroy();
  return broken;
}

async function brokenBySwitch({ url, deploy }: Site): Promise<number> {
  let isOver = false;
  const clients = Promise.all(Array.from({ length: CLIENTS }, () => client(url(), () => isOver)));
  await deploy().finally(() => (isOver = true));
  return (await clients).reduce((total, broken) => total + broken);
}

export async function keepAlive(rounds: number): Promise<Row[]> {
  const rows: Row[] = [];
  for (const platform of ["digitalocean", "ec2"] as const) {
    const plain = await newSite(platform);
    const hooked = await newSite(platform, { environment: { hooks: { beforeSwitch: RECIPE } } });
    await Promise.all([plain.deploy(), hooked.deploy()]);
    const broken = await alternate(Math.ceil(rounds / 2), {
      without: () => brokenBySwitch(plain),
      with: () => brokenBySwitch(hooked),
    });
    for (const [side, counts] of Object.entries(broken)) {
      const title = `Broken requests a switch, ${PLATFORMS[platform]}, ${side} \`beforeSwitch\``;
      rows.push({ title, measured: `${counts.join(", ")} among ${CLIENTS} clients`, value: median(counts) });
    }
  }
  return rows;
}
