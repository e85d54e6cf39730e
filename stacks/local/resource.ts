import * as pulumi from "@pulumi/pulumi";

/** A resource of cutover's own provider plugin: something that listens on this host. */
export class LocalResource extends pulumi.CustomResource {
  declare readonly host: pulumi.Output<string>;
  declare readonly port: pulumi.Output<number>;

  constructor(type: "Address" | "Machine", inputs: pulumi.Inputs, options: pulumi.CustomResourceOptions) {
    super(`cutover:local:${type}`, type.toLowerCase(), { ...inputs, host: undefined, port: undefined }, options);
  }
}
