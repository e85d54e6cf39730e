// The Pulumi provider plugin "cutover", which makes the local platform's two resources. stacks/local.ts declares them.
import { main, type Provider } from "@pulumi/pulumi/provider/index.js";
import { createAddress, removeAddress, type Listener } from "./address.js";
import { LOOPBACK } from "./host.js";
import { createMachine, removeMachine, type Launch, type MachineRequest } from "./machines.js";
import { serveBehindRelay } from "./plugin-relay.js";
import { addressRecords, machineRecords } from "./records.js";

/** An address has only `site`, `environmentId` and `listener`. `launch` is JSON, and a plugin gets a secret still wrapped. */
type Properties = Omit<MachineRequest, "launch"> & { launch: string | { value: string }; listener?: Listener };

const isAddress = (urn: string): boolean => urn.includes("cutover:local:Address::");

async function create(urn: string, inputs: Properties): Promise<{ id: string; outs: object }> {
  const { launch, ...visible } = inputs;
  if (isAddress(urn)) {
    await createAddress(inputs.site, inputs.environmentId, inputs.listener);
    return { id: `${LOOPBACK}:${inputs.site.port}`, outs: { ...visible, host: LOOPBACK, port: inputs.site.port } };
  }
  const parsed = JSON.parse(typeof launch === "string" ? launch : launch.value) as Launch;
  const { id, port } = await createMachine({ ...visible, launch: parsed });
  return { id, outs: { ...visible, host: LOOPBACK, port } };
}

const provider: Provider = {
  version: "1.0.0",
  create,
  // Only an address is ever updated: a machine is replaced.
  update: (_id, urn, _old, inputs: Properties) => create(urn, inputs),
  read(id, urn, props: Properties) {
    const { site } = props;
    const exists = isAddress(urn) ? addressRecords(site).read("address") : machineRecords(site, id).read("machine");
    return Promise.resolve({ id: exists ? id : "", props });
  },
  delete: (id, urn, { site, environmentId, release }: Properties) =>
    isAddress(urn) ? removeAddress(site, environmentId) : removeMachine(site, { id, environmentId, release }),
};

// The engine holds the other end, so this stops the plugin as soon as the engine dies.
process.stdin.on("end", () => process.exit()).resume();
await serveBehindRelay(() => main(provider, process.argv.slice(2)));
