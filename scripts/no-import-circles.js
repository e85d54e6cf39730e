// An ESLint rule: no file may import one that leads back to it. Imports of types count, and so does `import()`: the
// program runs with such a circle, but none of its files can be understood without the others.
import { readFileSync, statSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import ts from "typescript";

/** The files that a source names by a relative path, each with the place where it does. */
function importsIn(file, source) {
  return ts
    .preProcessFile(source)
    .importedFiles.filter(({ fileName }) => fileName.startsWith("."))
    .map(({ fileName, pos }) => ({ file: resolve(dirname(file), fileName.replace(/\.js$/, ".ts")), pos }));
}

/** An editor keeps ESLint running, so a file is read again once it has changed. */
const parsed = new Map();

function importsOf(file) {
  const changed = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  if (changed === undefined) return [];
  if (parsed.get(file)?.changed !== changed) {
    parsed.set(file, { changed, imports: importsIn(file, readFileSync(file, "utf8")) });
  }
  return parsed.get(file).imports;
}

/** The shortest chain of imports, with both its ends. Null if there is none. */
function chain(from, to) {
  const chains = new Map([[from, [from]]]);
  for (const [reached, files] of chains) {
    if (reached === to) return files;
    for (const { file } of importsOf(reached)) if (!chains.has(file)) chains.set(file, [...files, file]);
  }
  return null;
}

export const noImportCircles = {
  meta: { type: "problem", messages: { circle: "This import closes a circle: {{files}}." } },
  create: ({ filename, cwd, sourceCode, report }) => ({
    Program() {
      for (const { file, pos } of importsIn(filename, sourceCode.text)) {
        const back = chain(file, filename);
        if (!back) continue;
        const files = [filename, ...back].map((one) => relative(cwd, one)).join(" → ");
        report({ loc: sourceCode.getLocFromIndex(pos), messageId: "circle", data: { files } });
      }
    },
  }),
};
