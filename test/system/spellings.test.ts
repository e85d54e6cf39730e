import fc from "fast-check";
import { MaskedStream, maskedLines } from "../../src/system/masked-stream.js";
import { SecretFinder } from "../../src/system/secret-finder.js";
import { containsSecret, hide, mask, secret } from "../../src/system/secrets.js";

const PASSWORD = secret('p@ss/w<rd>?? "é😀" ~~+%41\\n&');
const TOKEN = secret("tok_0123456789abcdef");

const base64 = (text: string, alphabet: BufferEncoding = "base64") => Buffer.from(text).toString(alphabet);
const wrap = (text: string, width: number, end = "\n") => text.replace(new RegExp(`.{1,${width}}`, "g"), `$&${end}`);
const json = (text: string) => JSON.stringify(text).slice(1, -1);
const unicode = (text: string) => text.replace(/[^]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const percent = (text: string) => Buffer.from(text).toString("hex").replace(/../g, "%$&");
const goJson = (text: string) => json(text).replace(/[<>&]/g, unicode);
const maskOnly = (value: string, text: string) => hide(text, new SecretFinder([value]).find(text));

describe("escapes", () => {
  test.each<[string, (text: string) => string]>([
    ["a URL's password", (password) => Object.assign(new URL("postgres://db"), { password }).password],
    ["a form", (text) => new URLSearchParams({ a: text }).toString().slice(2)],
    ["Python's quote", (text) => encodeURIComponent(text).replaceAll("%2F", "/")],
    ["lower-case hex", percent],
    ["a URL in a URL", (text) => encodeURIComponent(encodeURIComponent(text))],
    ["Go's JSON", goJson],
    [
      "PHP's JSON",
      (text) =>
        json(text)
          .replaceAll("/", "\\/")
          .replace(/[^ -~]/g, unicode),
    ],
    ["upper-case JSON escapes", (text) => unicode(text).toUpperCase().replaceAll("U", "u")],
    ["JSON in JSON in JSON", (text) => json(json(goJson(text)))],
    ["JSON in a URL", (text) => encodeURIComponent(goJson(text))],
    ["a URL in JSON", (text) => goJson(encodeURI(text))],
    ["base64 in a URL", (text) => encodeURIComponent(base64(text))],
    ["wrapped base64 in JSON", (text) => json(wrap(base64(text), 10).trim()).replaceAll("/", "\\/")],
    ["base64 of a URL's escapes", (text) => base64(encodeURIComponent(text))],
  ])("a secret is masked as %s, and the text around it stays as it was", (_, spell) => {
    const text = `100% a%20b\\t postgres://app:${spell(PASSWORD)}@db/%C3 \\u00e9`;
    expect(mask(text)).toBe("100% a%20b\\t postgres://app:[secret]@db/%C3 \\u00e9");
    expect([containsSecret(text), containsSecret(mask(text))]).toEqual([true, false]);
  });

  test("any secret is masked in any mix of escaped and unescaped characters", () => {
    const character = fc.constantFrom(...'ab4F1nu% +/\\"<é€😀\t');
    const letters = fc.array(fc.tuple(character, fc.nat(2)), { minLength: 6, maxLength: 24 });
    const urlWays = [(c) => c, percent, (c) => (c === " " ? "+" : percent(c).toUpperCase())];
    const jsonWays = [json, unicode, (c) => (c === "/" ? "\\/" : json(c))];
    fc.assert(
      fc.property(letters, fc.constantFrom(urlWays, jsonWays), (chosen, ways) => {
        const value = `k${chosen.map(([c]) => c).join("")}z`;
        expect(maskOnly(value, `(k${chosen.map(([c, way]) => ways[way](c)).join("")}z)`)).toBe("([secret])");
      }),
      { numRuns: 1000 },
    );
  });
});

describe("base64", () => {
  test.each(["base64", "base64url"] as const)("in %s, no bit of a secret is left at any alignment", (alphabet) => {
    for (const before of ["", "u:", "me:", "deploy:"]) {
      for (const after of ["", "\n", "@host and more"]) {
        const shown = ["\xff?>~secret?>~", "a:another-one!"].map((value) =>
          maskOnly(value, `Basic ${base64(before + value + after, alphabet)} sent`),
        );
        expect(shown[0]).toMatch(/^Basic \w*\[secret\][\w=]* sent$/);
        expect(shown[0]).toBe(shown[1]);
      }
    }
  });

  test.each(["\n", "\r\n", "\n    ", "\napp-1  | "])("it is masked at any width, with %j between lines", (end) => {
    for (let width = 1; width <= 80; width++) {
      const shown = mask(wrap(base64(`deploy:${PASSWORD}`), width, end));
      expect(shown.replaceAll(end, "")).toMatch(/^ZGVwbG95O\[secret\]$/);
    }
  });
});

test("a short secret masks no text that merely resembles its encodings", () => {
  const innocent = "A YQ YWI hY Fi x y, 100%, C:\\new";
  for (const value of ["ab", "%41", "x+y"]) expect(maskOnly(value, innocent)).toBe(innocent);
  expect(maskOnly("ab", "%61b")).toBe("[secret]");
});

describe("a stream", () => {
  function linesOf(chunks: string[]) {
    const lines: string[] = [];
    const stream = maskedLines((line) => lines.push(line));
    for (const chunk of chunks) stream.write(chunk);
    stream.flush();
    return lines;
  }

  test("takes CRLF as one line end, also across chunks, and a progress bar's CR as another", () => {
    expect(linesOf(["a\r", "\n\n10%\r20", "%\r"])).toEqual(["a", "", "10%", "20%"]);
  });

  test.each(["\n", "\r\n", "\napp-1  | "])("shows at most 4 characters of base64 that is wrapped with %j", (end) => {
    for (let width = 1; width <= 80; width++) {
      const text = wrap(base64(`deploy:${PASSWORD}`), width, end);
      const shown = linesOf([...text]).join("");
      expect(shown.replace(/app-1 {2}\| |\[secret\]|=/g, "")).toMatch(/^ZGVwbG95O.{0,4}$/);
    }
  });

  test("passes on at once a line that only might begin a secret, and leaves the next alone", () => {
    const passed: string[] = [];
    const stream = new MaskedStream((text) => passed.push(text));
    const lines = [`ends in ${base64(TOKEN).slice(0, 3)}\n`, "innocent\n"];
    for (const line of lines) stream.write(line);
    expect(passed).toEqual(lines);
  });

  test("passes an endless line on in pieces, wherever a secret lies in it", () => {
    const text = `${unicode(TOKEN)}...`.repeat(3000);
    const lines = linesOf(text.match(/.{1,7001}/g));
    expect(lines.length).toBeGreaterThan(3);
    expect(lines.join("").replace(/(\[secret\])+/g, "#")).toBe("#...".repeat(3000));
  });

  test("passes an endless line on without cutting a secret in two", () => {
    const lines = linesOf(["x".repeat(70_000) + TOKEN.slice(0, 9), TOKEN.slice(9)]);
    expect(lines).toEqual([expect.stringMatching(/^x+$/), expect.stringMatching(/^x+\[secret\]$/)]);
  });
});
