import { execFileSync } from "node:child_process";
import { mask, secret } from "../../src/system/secrets.js";
import { sh } from "../../src/system/sh.js";

const run = (script: string) => execFileSync("sh", ["-e"], { input: script, encoding: "utf8" });

const TEXTS = [
  "k3$Rt9 x",
  "it's",
  'a "b"',
  "`id`",
  "$(id)",
  "two\nlines\n\n  indented",
  "back\\slash\\",
  "*",
  "~",
  "a=b",
  "#",
  "",
  "é☃",
];

test.each(TEXTS)("%j stays text, wherever it stands", (text) => {
  const script = sh`
    # It's a comment, with a quote in it.
    cat >/dev/null <<'END'
    it's "odd
    END
    : "\${HOME:-it's}" \${HOME#'}'} \${#HOME}
    NAME=${text}
    printf '[%s]' ${text} "a ${text} b" 'a ${text} b' "$NAME" "$(printf %s. ${text})" ${[text, text]}
  `;

  expect(run(script)).toBe(
    [text, `a ${text} b`, `a ${text} b`, text, `${text}.`, text, text].map((one) => `[${one}]`).join(""),
  );
});

test("the first blank line and the common indent go, and the shell keeps its backslashes", () => {
  expect(sh`
    #!/bin/sh
    if true; then
      printf 'a\n' \
        \${HOME} ${"1.4.2"} ${7}
    fi
  `).toBe("#!/bin/sh\nif true; then\n  printf 'a\\n' \\\n    ${HOME} 1.4.2 7\nfi\n");
});

test.each([
  [() => sh`echo ${undefined}`, /is undefined/],
  [() => sh`echo ${{}}`, /not text/],
  [() => sh`echo ${"a\0b"}`, /NUL/],
  [() => sh`echo "\${NAME:-${"a}b"}}"`, /inside \$\{…\}/],
  [() => sh`echo \${NAME:-"${"a b"}"}`, /inside \$\{…\}/],
  [() => sh`# ${"a\nid"}`, /a comment/],
  [() => sh`echo \`echo ${"a b"}\``, /backquotes/],
  [
    () => sh`
      cat <<END
      ${"$(id)"}
      END
    `,
    /here-document/,
  ],
])("a value that cannot be quoted is refused: %#", (write, message) => {
  expect(write).toThrow(message);
});

test("a secret with a quote in it is masked in its quoted form too", () => {
  expect(mask(sh`TOKEN=${secret("first-half'second-half")}`)).not.toMatch(/half/);
});
