// Questions to the cluster itself, through kubectl. Pulumi's state says only what was meant.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { CustomCall, MachineStatus, TaggedMachine } from "cutover";
import { addressName, LABELS, NAMESPACE } from "./labels.js";

interface Item {
  metadata: { name: string; labels: Record<string, string> };
  spec: { selector: Record<string, string>; clusterIP: string; ports: { port: number }[] };
}

async function kubectl({ signal }: CustomCall, ...args: string[]): Promise<string> {
  const options = { signal, maxBuffer: 64 * 1024 * 1024 };
  return (await promisify(execFile)("kubectl", [...args, "--namespace", NAMESPACE], options)).stdout;
}

async function get(call: CustomCall, kind: string, name: string): Promise<Item | null> {
  const text = await kubectl(call, "get", kind, name, "--ignore-not-found", "--output", "json");
  return text.trim() === "" ? null : (JSON.parse(text) as Item);
}

export async function holder(call: CustomCall): Promise<string | null> {
  const selected = (await get(call, "service", addressName(call)))?.spec.selector[LABELS.machine];
  return selected && (await get(call, "deployment", selected)) ? selected : null;
}

export async function locate(call: CustomCall & { id: string }): Promise<MachineStatus> {
  const [deployment, own] = await Promise.all([get(call, "deployment", call.id), get(call, "service", call.id)]);
  if (!deployment) return { state: "gone" };
  return { state: "running", host: own?.spec.clusterIP ?? null, port: own?.spec.ports[0].port };
}

export function logs(call: CustomCall & { id: string }): Promise<string> {
  return kubectl(call, "logs", `deployment/${call.id}`, "--tail", "20");
}

export async function findMachines(call: CustomCall): Promise<TaggedMachine[]> {
  const selector = `${LABELS.app}=${call.app},${LABELS.environment}=${call.environment}`;
  const text = await kubectl(call, "get", "deployments,services", "--selector", selector, "--output", "json");
  const { items } = JSON.parse(text) as { items: Item[] };
  // Either half of a release can be left on its own.
  const labelsByName = new Map(items.map(({ metadata }) => [metadata.name, metadata.labels]));
  return [...labelsByName].map(([id, labels]) => ({
    id,
    environmentId: labels[LABELS.environmentId],
    release: labels[LABELS.release],
  }));
}

export async function removeMachine(call: CustomCall & { machine: TaggedMachine }): Promise<void> {
  await kubectl(call, "delete", "deployment,service", call.machine.id, "--ignore-not-found");
}
