// What proxies, CDNs and wrong endpoints answer in a service's place.
import type { Reply } from "./clouds/faults.js";

const html = (status: number, title: string, headers = {}): Reply => ({
  status,
  headers: { "content-type": "text/html", ...headers },
  body: `<html><head><title>${title}</title></head><body><h1>${title}</h1></body></html>`,
});

const json = (status: number, body: object, headers = {}): Reply => ({
  status,
  headers: { "content-type": "application/json", ...headers },
  body: JSON.stringify(body),
});

export const PAGES = {
  welcome: html(200, "Welcome", { etag: '"65f1-267"' }),
  blank: { status: 200 } as Reply,
  json: json(200, { status: "ok" }, { etag: 'W/"f-1"' }),
  signIn: html(302, "Found", { location: "/sign-in" }),
  badRequest: html(400, "Bad Request"),
  unauthorized: { status: 401, body: "<!DOCTYPE html><p>Sign in<br>" } as Reply,
  forbidden: html(403, "Forbidden"),
  gatewayForbidden: json(403, { message: "Forbidden" }),
  notFound: { status: 404 } as Reply,
  gatewayNotFound: json(404, { id: "7f3a-11c0", message: "no Route matched with those values" }),
  proxySignIn: html(407, "Proxy Authentication Required"),
  preconditionFailed: html(412, "Precondition Failed"),
  notImplemented: html(501, "Not Implemented"),
  unavailable: html(503, "Service Unavailable"),
};
