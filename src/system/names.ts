// The rules for the names of container images and hosts. Both the config and `init` use them.
import { domainToASCII } from "node:url";

const LABEL = String.raw`[A-Za-z\d](?:[A-Za-z\d-]*[A-Za-z\d])?`;
/** Docker takes the first part of an image's name for a registry if it has a dot or a port. */
const REGISTRY = String.raw`(?=[^/]*[.:])${LABEL}(?:\.${LABEL})*(?::\d+)?`;
const FOLDER = String.raw`[a-z\d]+(?:(?:[._]|__|-+)[a-z\d]+)*`;

export const IMAGE = new RegExp(
  String.raw`^(?:${REGISTRY}/)?(?![^:@]{256})${FOLDER}(?:/${FOLDER})*(?::\w[\w.-]{0,127})?(?:@sha256:[\da-f]{64})?$`,
);

export const IMAGE_RULE =
  'must be an image such as "ghcr.io/acme/shop:1.4.2": a name in lower case with no scheme or empty part, and a tag of letters, digits, dots, dashes and underscores';

export const DOMAIN = /^([a-z\d]([a-z\d-]{0,61}[a-z\d])?\.)+[a-z][a-z\d-]+$/;

export const DOMAIN_RULE = 'must be a bare host name, such as "shop.example.com", with no scheme, port or wildcard';

/** Spells a domain as DNS and certificates do: in lower-case ASCII, without a final dot. */
export function plainDomain(given: string): string {
  const name = given.trim().replace(/\.$/, "");
  // domainToASCII would silently drop a path or a query. Such a name is returned as it is, so that it is refused later.
  return (!/[/?#\\]/.test(name) && domainToASCII(name)) || given;
}
