// The local platform's two programs. src/platforms/local/local-plugin.main.ts makes their resources.
import * as pulumi from "@pulumi/pulumi";
import type { MachineRequest } from "../src/platforms/local/machines.js";
import type { Site } from "../src/platforms/local/records.js";

/** A resource of cutover's own provider plugin: something that listens on this host. */
class LocalResource extends pulumi.CustomResource {
  declare readonly host: pulumi.Output<string>;
  declare readonly port: pulumi.Output<number>;

  constructor(type: "Address" | "Machine", inputs: pulumi.Inputs, options: pulumi.CustomResourceOptions) {
    super(`cutover:local:${type}`, type.toLowerCase(), { ...inputs, host: undefined, port: undefined }, options);
  }
}

/** The forwarder. Where it points is no part of the stack. */
export function address(args: { site: Site; environmentId: string }): pulumi.Inputs {
  const { host, port } = new LocalResource("Address", args, { protect: true });
  return { address: { host, port } };
}

export function release({ launch, ...tags }: MachineRequest): pulumi.Inputs {
  const inputs = { ...tags, launch: pulumi.secret(JSON.stringify(launch)) };
  const { id, host, port } = new LocalResource("Machine", inputs, { replaceOnChanges: ["*"] });
  return { machines: [{ id, host, port }] };
}
