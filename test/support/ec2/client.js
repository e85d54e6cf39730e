// A small client of EC2's query protocol, for the plugin and for changes made by hand. It starts faster than the SDK.
import { send } from "../clouds/send.js";

/** A plugin that is written with Pulumi's Node SDK is not told its provider's region. */
export const REGION = "us-east-1";

/** Every value of an XML element. */
export const valuesOf = (xml, name) => [...xml.matchAll(new RegExp(`<${name}>([^<]*)<`, "g"))].map((match) => match[1]);
export const valueOf = (xml, name) => valuesOf(xml, name)[0];

export const tagSpecification = (ResourceType, tags = {}) =>
  Object.keys(tags).length > 0
    ? [{ ResourceType, Tag: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })) }]
    : [];

/** `member` is what comes before the number of a list's item. */
function flatten(value, path, member) {
  if (value === undefined) return [];
  if (typeof value !== "object") return [[path.join("."), String(value)]];
  return Object.entries(value).flatMap(([key, inner]) =>
    flatten(inner, [...path, ...(Array.isArray(value) ? [...member, +key + 1] : [key])], member),
  );
}

function headersFor(service, sender) {
  const scope = `${sender}/20260101/${REGION}/${service}/aws4_request`;
  return {
    authorization: `AWS4-HMAC-SHA256 Credential=${scope}, SignedHeaders=host, Signature=0`,
    "user-agent": sender,
  };
}

/** Its calls resolve to the reply's XML, or to null for "not found", and throw for other errors. */
function queryClient(url, sender, { service, Version, member }) {
  const headers = { ...headersFor(service, sender), "content-type": "application/x-www-form-urlencoded" };
  return async (Action, parameters = {}) => {
    const form = new URLSearchParams(flatten({ Action, Version, ...parameters }, [], member)).toString();
    const { status, body } = await send(url, { method: "POST", headers, body: form });
    if (status < 400) return body;
    if (valueOf(body, "Code")?.endsWith("NotFound")) return null;
    throw new Error(`${Action}: ${valueOf(body, "Code") ?? status}: ${valueOf(body, "Message") ?? body}`);
  };
}

export const ec2Client = (url, sender) =>
  queryClient(url, sender, { service: "ec2", Version: "2016-11-15", member: [] });

export const albClient = (url, sender) =>
  queryClient(url, sender, { service: "elasticloadbalancing", Version: "2015-12-01", member: ["member"] });

export const iamClient = (url, sender) =>
  queryClient(url, sender, { service: "iam", Version: "2010-05-08", member: ["member"] });

export function ssmClient(url, sender) {
  return async (action, input) => {
    const protocol = { "content-type": "application/x-amz-json-1.1", "x-amz-target": `AmazonSSM.${action}` };
    const headers = { ...headersFor("ssm", sender), ...protocol };
    const { status, body } = await send(url, { method: "POST", headers, body: JSON.stringify(input) });
    if (status >= 400) throw new Error(`${action}: ${body}`);
    return JSON.parse(body);
  };
}
