// Runs inside the first release: see freeze.js. It gathers into one file the declarations that its library exports, the
// interface of a built-in platform, and all that they refer to.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import ts from "typescript";

execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--removeComments"], { stdio: "inherit" });
const [index, contract] = ["index", "contracts/platform"].map((name) => resolve(`dist/types/src/${name}.d.ts`));
const program = ts.createProgram([index, contract], { module: ts.ModuleKind.NodeNext });
const checker = program.getTypeChecker();
const exportsOf = (file: string) =>
  checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)));

const statements = new Set<ts.Node>();

function include(symbol: ts.Symbol | undefined): void {
  for (const declaration of symbol?.declarations ?? []) {
    if (!declaration.getSourceFile().fileName.includes("/dist/types/")) continue;
    const statement = ts.findAncestor(declaration, (node) => ts.isSourceFile(node.parent));
    const from = (statement as ts.ImportDeclaration).moduleSpecifier?.getText();
    if (from?.startsWith('".')) include(checker.getAliasedSymbol(symbol));
    else if (!statements.has(statement)) {
      statements.add(statement);
      if (!from) visit(statement);
    }
  }
}

function visit(node: ts.Node): void {
  if (ts.isIdentifier(node)) include(checker.getSymbolAtLocation(node));
  ts.forEachChild(node, visit);
}

const exported = exportsOf(index);
[...exported, ...exportsOf(contract).filter(({ name }) => name === "Platform")].forEach(include);

/** Each cloud has a constant named OTHER_ARGUMENTS. */
function textOf(statement: ts.Node): string {
  const folder = basename(dirname(statement.getSourceFile().fileName)).toUpperCase();
  return statement
    .getText()
    .replace(/^export /, "")
    .replace("OTHER_ARGUMENTS", `${folder}_ARGUMENTS`);
}

const texts = new Set([...statements].map(textOf));
const names = exported.map(({ name }) => name).sort();
const sorted = [...texts].sort((a, b) => Number(b.startsWith("import")) - Number(a.startsWith("import")));
const text = [...sorted, `export { ${names.join(", ")} };`, "export type { Platform };", ""].join("\n");
writeFileSync(join(process.argv[2], "released/library.ts"), text);
