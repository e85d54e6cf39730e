// The local platform's two programs. src/platforms/local/local-plugin.main.ts makes their resources.
import * as pulumi from "@pulumi/pulumi";
import type { CountInput } from "../src/platforms/common.js";
import type { Listener } from "../src/platforms/local/address.js";
import type { MachineRequest } from "../src/platforms/local/machines.js";
import type { Site } from "../src/platforms/local/records.js";
import { eachMachine } from "./machines.js";

/** A resource of cutover's own provider plugin: something that listens on this host. */
class LocalResource extends pulumi.CustomResource {
  declare readonly host: pulumi.Output<string>;
  declare readonly port: pulumi.Output<number>;

  constructor(type: "Address" | "Machine", inputs: pulumi.Inputs, options: pulumi.CustomResourceOptions, suffix = "") {
    super(
      `cutover:local:${type}`,
      type.toLowerCase() + suffix,
      { ...inputs, host: undefined, port: undefined },
      options,
    );
  }
}

/** The forwarder, or HAProxy. Where it points is no part of the stack. */
export function address(args: { site: Site; environmentId: string; listener?: Listener }): pulumi.Inputs {
  const { host, port } = new LocalResource("Address", args, { protect: true });
  return { address: { host, port } };
}

export function release({ launch, count, ...tags }: MachineRequest & CountInput): pulumi.Inputs {
  const inputs = { ...tags, launch: pulumi.secret(JSON.stringify(launch)) };
  const machines = eachMachine(
    { count },
    (suffix) => new LocalResource("Machine", inputs, { replaceOnChanges: ["*"] }, suffix),
  );
  return { machines: machines.map(({ id, host, port }) => ({ id, host, port })) };
}
