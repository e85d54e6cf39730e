// The names of container images and of hosts, which both the config and `init` take.
import { domainToASCII } from "node:url";

export const IMAGE =
  /^(?:[\w.-]+(?::\d+)?\/)?[a-z\d]+(?:[._/-]+[a-z\d]+)*(?::\w[\w.-]{0,127})?(?:@sha256:[\da-f]{64})?$/;

export const IMAGE_RULE =
  'must be an image such as "ghcr.io/acme/shop:1.4.2": a name in lower case with no scheme, and a tag of letters, digits, dots, dashes and underscores';

export const DOMAIN = /^([a-z\d]([a-z\d-]{0,61}[a-z\d])?\.)+[a-z][a-z\d-]+$/;

export const DOMAIN_RULE = 'must be a bare host name, such as "shop.example.com", with no scheme, port or wildcard';

/** As DNS and certificates have it: in lower case and ASCII, without a final dot. */
export function plainDomain(given: string): string {
  const name = given.trim().replace(/\.$/, "");
  // domainToASCII would drop a path or a query.
  return (!/[/?#\\]/.test(name) && domainToASCII(name)) || given;
}
