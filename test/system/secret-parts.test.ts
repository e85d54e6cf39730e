import { spawnSync } from "node:child_process";
import { inspect } from "node:util";
import fc from "fast-check";
import { literalSpellings } from "../../src/system/secret-finder.js";
import { knowing } from "./fresh-secrets.js";

const P = "hunter2-blue";
const ORDINARY = "connecting to db.internal:5432/shop as app over postgres, sslmode=require, in production";

describe("a secret's parts", () => {
  test.each([
    [`postgres://app:${P}@db.internal:5432/shop?sslmode=require`, P],
    ["postgres://app:p%40ss%2Fw%C3%B6rd@db.internal/shop", "p@ss/wörd"],
    ["postgres://app:p%40ss%2Fw%C3%B6rd@db.internal/shop", "p%40ss%2fw%c3%b6rd"],
    ["mysql://app:p@ss/w#rd?1@db.internal/shop", "p@ss/w#rd?1"],
    ["postgres://app:Abc9xyzQ4mn/8u@db.internal/shop", "Abc9xyzQ4mn"],
    ["postgres://app:P@k2Vb7nQx9z@db.internal/shop", "k2Vb7nQx9z"],
    ["https://qxkmpvltzwrab7cd@db.internal/a.git", "qxkmpvltzwrab7cd"],
    [`https://${"3f9a1c7e5b".repeat(4)}:x-oauth-basic@db.internal/a.git`, "3f9a1c7e5b".repeat(4)],
    ["mysql://app:100%sure@db.internal/shop", "100%sure"],
    [`postgres://app@corp:${P}@db.internal/shop?as=me@example.com`, P],
    [`rediss://:${P}@[::1]:6379/0`, P],
    [`mongodb://app:${P}@db.internal:27017,other:27017/shop?replicaSet=production`, P],
    [`amqp://app:first-one1@db.internal;amqp://app:${P}@other`, P],
    [`jdbc:postgresql://db.internal:5432/shop?user=app&password=${P}&ssl=true`, P],
    [`jdbc:sqlserver://db.internal;user=app;password={a;b}}c=d};encrypt=true`, "a;b}c=d"],
    [`jdbc:oracle:thin:app/${P}@db.internal:1521/shop`, P],
    [`https://db.internal/v1?access_token=${P}#top`, P],
    ["https://db.internal/blob?sv=2024&sig=ab%2Bcd%2Fef%3D", "ab+cd/ef="],
    ["https://hooks.example.com/services/T01/B02/x8Kq2mZ7pL4vN9cR1tY6wB3d", "x8Kq2mZ7pL4vN9cR1tY6wB3d"],
    ["https://3f9a1c7e5b2d48f6a0c9e1b7d3f5a2c4@db.internal/42", "3f9a1c7e5b2d48f6a0c9e1b7d3f5a2c4"],
    [`host=db.internal user=app password=${P} dbname=shop`, P],
    [String.raw`host=db.internal password = 'it\'s my own' dbname=shop`, "it's my own"],
    ["Server=db.internal;User Id=app;Password=two words&more;Database=shop", "two words&more"],
    [`Pwd=${P};Uid=app`, P],
    ["AccountName=shop;AccountKey=c2VjcmV0+a2V5/MQ==;EndpointSuffix=db.internal", "c2VjcmV0+a2V5/MQ=="],
    [`db.internal:6380,password=${P},ssl=True`, P],
    ["app:p@ss:w/rd1@tcp(db.internal:3306)/shop", "p@ss:w/rd1"],
    [`app:${P}`, P],
    [`Bearer ${P}`, P],
    [`Basic ${btoa(`app:${P}`)}`, P],
    [`USER=app\nDB_PASSWORD="${P}"\n`, P],
    [`user: app\npassword: ${P}\n`, P],
    [JSON.stringify({ project: "shop", env: "production", web: { client_secret: P } }), P],
    [JSON.stringify({ private_key: "-----BEGIN-----\nfirst line of it\nsecond line\n" }), "first line of it"],
    [JSON.stringify({ host: "db.internal", url: `postgres://app:${P}@db.internal` }), P],
    [btoa(JSON.stringify({ auths: { "db.internal": { auth: btoa(`app:${P}`) } } })), P],
  ])("of %s, %s is masked, and the rest is not", async (value, part) => {
    const { mask, containsSecret, revealsSecret, maskForHash, withoutCredentials } = await knowing(value);
    const text = `saw <${part}>`;
    expect([mask(text), mask(ORDINARY)]).toEqual(["saw <[secret]>", ORDINARY]);
    expect([revealsSecret(text), revealsSecret(ORDINARY)]).toEqual([true, false]);
    expect([containsSecret(text), maskForHash(text), withoutCredentials(text)]).toEqual([false, text, text]);
  });

  test.each(["postgres", "app", "shop", "5432", "storefront"])(
    "the password %s is masked only as one",
    async (word) => {
      const { mask, revealsSecret } = await knowing(`postgres://storefront:${word}@db.internal/shop`);
      const innocent = `${ORDINARY}: password authentication failed for user "${word}", password=${word}s`;
      const telling = (one: string) =>
        `postgresql://me:${one}@db password=${one} {'PASSWORD': '${one}'} {\\"pwd\\":\\"${one}\\"} :password=>"${one}"`;
      expect([mask(innocent), mask(telling(word))]).toEqual([innocent, telling("[secret]")]);
      expect(revealsSecret(telling(word))).toBe(false);
    },
  );

  test("what is sealed names the secrets that it holds, whole or in part", async () => {
    const [whole, inPart] = ["a whole one", `redis://:${P}@cache`];
    expect((await knowing(whole, inPart, "neither")).secretsIn(`${btoa(whole)} ${P}`)).toEqual({
      whole: [whole],
      inPart: [inPart],
    });
  });
});

test("credentials that nobody marked are masked, and change no hash, refusal or stored value", async () => {
  const secrets = await knowing();
  const hidden = ["in-a-url-1", "in-a-script-2", "by its name", "sk_live_3", "in-a-header-4"];
  const shown = [
    "/run/secrets/db",
    "/home/me/my shop",
    "shop-production-v1",
    "true",
    "$DB_PASS",
    "v1.2.3-rc",
    "my-vault",
  ];
  secrets.maskCredentialsIn({
    userData: `login --password=${hidden[1]} && login password=${shown[4]} docker://shop:${shown[5]}@sha256:ab`,
    env: {
      ...{ DATABASE_URL: `postgres://app:${hidden[0]}@db`, DB_PASSWORD: hidden[2], STRIPE_KEY: hidden[3] },
      ...{ PASSWORD_FILE: shown[0], PWD: shown[1], CACHE_KEY: shown[2], USE_TOKEN: shown[3] },
    },
    checks: [{ headers: { Authorization: `Bearer ${hidden[4]}` } }],
    secret: shown[6],
  });
  expect([...hidden, ...shown].map(secrets.mask)).toEqual([...hidden.map(() => "[secret]"), ...shown]);
  const text = hidden.join(" ");
  expect([secrets.maskForHash(text), secrets.withoutCredentials(text)]).toEqual([text, text]);
  expect([secrets.containsSecret(text), secrets.revealsSecret(text)]).toEqual([false, false]);
});

describe("spellings", () => {
  const VALUE = `a'b"c\\d $é😀\t<&>#{\x1b\xa0z`;
  const bash = (script: string, env = {}) => {
    const { stdout, stderr } = spawnSync("bash", ["-c", script], { env: { ...process.env, ...env }, encoding: "utf8" });
    return (stdout + stderr).trim();
  };

  test.each<[string, () => string]>([
    ["Python's repr", () => String.raw`'a\'b"c\\d $é😀\t<&>#{\x1b\xa0z'`],
    ["Python's repr of bytes", () => String.raw`b'a\'b"c\\d $\xc3\xa9\xf0\x9f\x98\x80\t<&>#{\x1b\xc2\xa0z'`],
    ["Python's ascii", () => String.raw`'a\'b"c\\d $\xe9\U0001f600\t<&>#{\x1b\xa0z'`],
    [
      "a repr in a repr in JSON",
      () => String.raw`"'\\'a\\\\\\'b\"c\\\\\\\\d $\u00e9\ud83d\ude00\\\\t<&>#{\\\\x1b\\\\xa0z\\''"`,
    ],
    ["Python's shlex", () => "'a'\"'\"'b\"c\\d $\u00e9\ud83d\ude00\t<&>#{\u001b\u00a0z'"],
    ["a repr in HTML", () => String.raw`&#x27;a\&#x27;b&quot;c\\d $é😀\t&lt;&amp;&gt;#{\x1b\xa0z&#x27;`],
    ["Node's inspect", () => inspect(`\`${VALUE}`)],
    ["set -x", () => bash('set -x; : "$V"', { V: VALUE })],
    ["printf %q with no locale", () => bash('printf %q "$V"', { V: VALUE, LC_ALL: "C" })],
    ["Ruby's inspect", () => String.raw`"a'b\"c\\d $é\u{1F600}\t<&>\#{\e\u00A0z"`],
    ["Go's %+q", () => String.raw`"a'b\"c\\d $\u00e9\U0001f600\t<&>#{\x1b\u00a0z"`],
    ["SQL", () => `'${VALUE.replaceAll("'", "''")}'`],
    ["hex", () => Buffer.from(VALUE).toString("hex")],
  ])("a secret is masked in %s", async (_, spell) => {
    expect((await knowing(VALUE)).mask(spell())).toMatch(/^(b|&#x27;|\W)*\[secret\](&#x27;|\W)*$/);
  });

  test("so is a URL's password, as set -x prints a command for another shell", async () => {
    const shown = bash(`set -x; : "echo '\${V//\\'/\\'\\\\\\'\\'}'"`, { V: "it's-mine" });
    expect(shown).toContain("s-mine");
    expect((await knowing("redis://:it%27s-mine@cache")).mask(shown)).toMatch(/^\+ : 'echo \W+\[secret\]\W+$/);
  });
});

test("a stored hash hides the longest spelling first, and of two as long the one that was known first", async () => {
  const words = fc.string({ unit: fc.constantFrom("a", "b", "ab", '"', "t]", "[secret]"), minLength: 1, maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(fc.array(words, { maxLength: 5 }), fc.array(words), async (values, filler) => {
      const text = [...filler, ...values, JSON.stringify(values)].join("");
      const spellings = [...new Set(values.flatMap(literalSpellings))].sort((a, b) => b.length - a.length);
      const pieces = spellings.reduce((all, one) => all.flatMap((piece) => piece.split(one)), text.split("[secret]"));
      expect((await knowing(...values)).maskForHash(text)).toBe(pieces.join("[secret]"));
    }),
    { numRuns: 60 },
  );
});
