// X.509 certificates with any names and dates, made at test time so that none is committed or ever runs out.
import { generateKeyPairSync, randomBytes, sign, X509Certificate } from "node:crypto";
import { isIPv4 } from "node:net";

const DAY_MS = 86_400_000;

function der(tag: number, ...parts: Buffer[]) {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), content]);
}

const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
const objectId = (hex: string) => der(0x06, Buffer.from(hex, "hex"));
const commonName = (name: string) => sequence(der(0x31, sequence(objectId("550403"), der(0x0c, Buffer.from(name)))));
const time = (date: Date) => der(0x17, Buffer.from(date.toISOString().replace(/^\d\d|[-:T]|\.\d+/g, "")));
const extension = (id: string, value: Buffer) => sequence(objectId(id), der(0x04, value));
const alternativeName = (name: string) =>
  isIPv4(name) ? der(0x87, Buffer.from(name.split(".").map(Number))) : der(0x82, Buffer.from(name));

const ECDSA_WITH_SHA256 = sequence(objectId("2a8648ce3d040302"));
const IS_AUTHORITY = extension("551d13", sequence(der(0x01, Buffer.from([0xff]))));

const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256" });
const inDays = (days: number) => new Date(Math.floor(Date.now() / 1000) * 1000 + days * DAY_MS);

export function createAuthority() {
  const issuer = `Test authority ${randomBytes(4).toString("hex")}`;
  const own = newKeys();

  function certify(subject: string, keys: typeof own, expiresAt: Date, purpose: Buffer) {
    const content = sequence(
      der(0xa0, der(0x02, Buffer.from([2]))),
      der(0x02, Buffer.from([1]), randomBytes(8)),
      ECDSA_WITH_SHA256,
      commonName(issuer),
      sequence(time(inDays(-30)), time(expiresAt)),
      commonName(subject),
      keys.publicKey.export({ type: "spki", format: "der" }),
      der(0xa3, sequence(purpose)),
    );
    const signature = der(0x03, Buffer.from([0]), sign("sha256", content, own.privateKey));
    return new X509Certificate(sequence(content, ECDSA_WITH_SHA256, signature)).toString();
  }

  return {
    ca: certify(issuer, own, inDays(365), IS_AUTHORITY),
    /** For `https.createServer`. With negative `days`, it has expired. */
    issue(name: string, days = 90) {
      const keys = newKeys();
      const expiresAt = inDays(days);
      const cert = certify(name, keys, expiresAt, extension("551d11", sequence(alternativeName(name))));
      return { cert, key: keys.privateKey.export({ type: "pkcs8", format: "pem" }), expiresAt };
    },
  };
}
