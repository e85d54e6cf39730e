// The project whose store is test/fixtures/format-2/shop.
import { code, configText } from "../support/config-text.js";

/** The journal has recorded it. It is below the ports that other tests take. */
export const SHOP_PORT = 9472;
export const SHOP_PASSPHRASE = "format-2-fixture";

/** Each version has its own variables and its own check with a query, which a rollback can get only from the sealed data. */
export function shopConfig(version: string, more = {}): string {
  const env = { GREETING: `hello from ${version}`, TOKEN: code(`secret("the-token-of-${version}")`) };
  const checks = [
    { name: `check-of-${version}`, path: `/version?key=${version}`, version: { json: "version" }, timeout: "20s" },
  ];
  return configText(SHOP_PORT, {
    name: "production",
    local: { env },
    environment: { checks, keepBlue: "1h", ...more },
  });
}
