// Prints the type errors of the given files, with "cutover" as today's source. tsc would check all of that source too.
// The files under `--beside <folder>` may import the repository's, as if the two folders were one.
import { join } from "node:path";
import { parseArgs } from "node:util";
import ts from "typescript";

const { values, positionals: files } = parseArgs({ options: { beside: { type: "string" } }, allowPositionals: true });
const json = { target: "ES2023", module: "NodeNext", types: ["node"], strict: true, skipLibCheck: true, noEmit: true };
const { options } = ts.convertCompilerOptionsFromJson(json, ".");
const paths = { cutover: [join(process.cwd(), "src/index.ts")] };
const rootDirs = values.beside ? [values.beside, process.cwd()] : undefined;

// Most of the providers' declarations are comments.
const jsDocParsingMode = ts.JSDocParsingMode.ParseNone;
const reader = Object.assign(ts.createCompilerHost(options), { jsDocParsingMode });
const program = ts.createProgram(files, { ...options, paths, rootDirs }, reader);
const errors = files.flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)));
const host = { getCurrentDirectory: process.cwd, getCanonicalFileName: String, getNewLine: () => "\n" };
process.stdout.write(ts.formatDiagnostics([...program.getSyntacticDiagnostics(), ...errors], host));
