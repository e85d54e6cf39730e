import { mask, maskForHash, secret } from "../../src/system/secrets.js";

test("a secret is masked as it is, and as JSON, a URL or base64 would spell it", () => {
  const value = secret('p@ss "word"/é');
  const spellings = [
    value,
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    Buffer.from(value).toString("base64"),
  ];
  expect(mask(spellings.join(" | "))).toBe("[secret] | [secret] | [secret] | [secret]");
});

test("each line of a multi-line secret is masked, since output is handled line by line", () => {
  secret("{\nfirst-line-of-key\r\nsecond-line-of-key\n}");
  expect(mask("{ second-line-of-key }")).toBe("{ [secret] }");
});

test("masking twice changes nothing, even where the secret is part of the mask", () => {
  secret("cret");
  expect(mask(mask("a cret"))).toBe("a [secret]");
});

test.each([undefined, "", " \n"])("the empty secret %j is refused", (value) => {
  expect(() => secret(value)).toThrow(/empty/);
});

test("a stored hash sees literal spellings only", () => {
  const value = secret("hash me/please");
  const others = `hash+me%2fplease ${Buffer.from(`x${value}`).toString("base64")}`;
  expect(maskForHash(`${value} ${encodeURIComponent(value)} ${others}`)).toBe(`[secret] [secret] ${others}`);
});

test("secrets that overlap leave nothing of either, and neighbours get a mask each", () => {
  secret("left-middle");
  secret("middle-right");
  expect(mask("left-middle-right left-middleleft-middle")).toBe("[secret] [secret][secret]");
});
