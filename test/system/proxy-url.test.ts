import { proxyUrl } from "../../src/system/proxy-url.js";

test.each([
  [{}, ""],
  [{ https_proxy: " ", HTTP_PROXY: "http://other" }, ""],
  [{ HTTPS_PROXY: "https://proxy:3128" }, "https://proxy:3128"],
  [{ HTTPS_PROXY: "proxy:3128\r" }, "http://proxy:3128"],
  [{ HTTPS_PROXY: "me:pw@[::1]:3128" }, "http://me:pw@[::1]:3128"],
  [{ https_proxy: "lower", HTTPS_PROXY: "upper" }, "http://lower"],
  [{ https_proxy: "", HTTPS_PROXY: "upper" }, "http://upper"],
])("the proxy for HTTPS in %j is %j", (env, url) => {
  expect(proxyUrl("https", env)).toBe(url);
});
