// The baseline: blue/green as one would write it on the Automation API, with a stack for each colour and one for the IP.
//
//   node plain-script.js <port> <new version> [<old version>]
import { setTimeout as sleep } from "node:timers/promises";
import * as digitalocean from "@pulumi/digitalocean";
import { LocalWorkspace, Stack } from "@pulumi/pulumi/automation/index.js";

const [port, version, oldVersion] = process.argv.slice(2);
const projectName = "shop";
const region = "nyc3";

async function up(stackName, program) {
  const stack = await LocalWorkspace.createOrSelectStack({ projectName, stackName, program });
  return (await stack.up()).outputs;
}

async function probe(host) {
  for (let tries = 0; tries < 1000; tries++) {
    const reply = await fetch(`http://${host}:${port}/version`).catch(() => null);
    if (reply?.ok && (await reply.json()).version === version) return;
    await sleep(10);
  }
  throw new Error(`${host} does not serve ${version}`);
}

const green = await up(version, async () => {
  const userData = `#!/bin/sh\nVERSION=${version}\n`;
  const droplet = new digitalocean.Droplet("machine", {
    name: `plain-${version}`,
    region,
    size: "s-1vcpu-1gb",
    image: "ubuntu-24-04-x64",
    userData,
  });
  return { id: droplet.id, host: droplet.ipv4Address };
});
await probe(green.host.value);

const address = await up("address", async () => ({
  host: new digitalocean.ReservedIp("address", { region, dropletId: Number(green.id.value) }).ipAddress,
}));
await probe(address.host.value);

if (oldVersion) {
  // Older CLIs cannot destroy from a workspace that has a program.
  const workspace = await LocalWorkspace.create({ projectSettings: { name: projectName, runtime: "nodejs" } });
  const blue = await Stack.select(oldVersion, workspace);
  await blue.destroy();
  await workspace.removeStack(oldVersion);
}
