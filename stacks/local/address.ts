import type * as pulumi from "@pulumi/pulumi";
import type { Site } from "../../src/platforms/local/records.js";
import { LocalResource } from "./resource.js";

/** The forwarder. Where it points is no part of the stack. */
export function program(args: { site: Site; environmentId: string }): pulumi.Inputs {
  const { host, port } = new LocalResource("Address", args, { protect: true });
  return { address: { host, port } };
}
