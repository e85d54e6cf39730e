import * as pulumi from "@pulumi/pulumi";
import type { MachineRequest } from "../../src/platforms/local/create-machine.js";
import { LocalResource } from "./resource.js";

export function program({ launch, ...tags }: MachineRequest): pulumi.Inputs {
  const inputs = { ...tags, launch: pulumi.secret(JSON.stringify(launch)) };
  const { id, host, port } = new LocalResource("Machine", inputs, { replaceOnChanges: ["*"] });
  return { machines: [{ id, host, port }] };
}
