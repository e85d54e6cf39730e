import type { Router } from "../clouds/api-server.js";
import type { Operation, Refusal, Reply } from "../clouds/faults.js";
import { send } from "../clouds/send.js";
import { ec2Error, type Layer } from "./layer.js";

const OPERATIONS: Record<string, Operation> = {
  RunInstances: "create",
  TerminateInstances: "delete",
  DescribeInstances: "list",
  AllocateAddress: "allocate",
  ReleaseAddress: "release",
  AssociateAddress: "move",
  DescribeAddresses: "holder",
  DeleteSecurityGroup: "firewall",
};

const REFUSED: Record<Refusal, Reply> = {
  busy: ec2Error(400, "InvalidInstanceID", "The pending instance is not in a valid state for this operation."),
  throttled: ec2Error(503, "RequestLimitExceeded", "Request limit exceeded."),
  unauthorized: ec2Error(401, "AuthFailure", "AWS was not able to validate the provided access credentials"),
  forbidden: ec2Error(
    403,
    "UnauthorizedOperation",
    "You are not authorized. Encoded authorization failure message: x9",
  ),
  "not-found": ec2Error(400, "InvalidInstanceID.NotFound", "The instance ID does not exist"),
  "server-error": ec2Error(500, "InternalError", "An internal error has occurred"),
};

/** Sends EC2's calls through the layer, and those of other services, such as STS and SSM, straight to moto. */
export function ec2Router(motoUrl: string, layer: Layer): Router {
  return (request, body) => {
    const { authorization = "", "content-type": type = "", "x-amz-target": target } = request.headers;
    const headers = { authorization, "content-type": type, ...(target && { "x-amz-target": target }) };
    const [, credential = "", service] = /Credential=([^/]+)\/\d+\/[^/]+\/(\w+)/.exec(authorization) ?? [];
    const form = new URLSearchParams(body);
    const name = form.get("Action") ?? String(target);
    const forward = (sent: URLSearchParams | string) => send(motoUrl, { method: "POST", headers, body: String(sent) });
    const namesInstances = form.has("InstanceId.1") || form.get("Filter.1.Name") === "instance-id";
    return {
      operation: name === "DescribeInstances" && namesInstances ? "locate" : (OPERATIONS[name] ?? "other"),
      name,
      credential,
      refuse: (refusal) => REFUSED[refusal],
      act: (injection) => (service === "ec2" ? layer.handle(form, forward, injection) : forward(body)),
    };
  };
}
