// Prints the type errors of the given files, with "cutover" as today's source. tsc would check all of that source too.
import { join } from "node:path";
import ts from "typescript";

const files = process.argv.slice(2);
const json = { target: "ES2023", module: "NodeNext", types: ["node"], strict: true, skipLibCheck: true, noEmit: true };
const { options } = ts.convertCompilerOptionsFromJson(json, ".");
const paths = { cutover: [join(process.cwd(), "src/index.ts")] };

// Most of the providers' declarations are comments.
const jsDocParsingMode = ts.JSDocParsingMode.ParseNone;
const reader = Object.assign(ts.createCompilerHost(options), { jsDocParsingMode });
const program = ts.createProgram(files, { ...options, paths }, reader);
const errors = files.flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)));
const host = { getCurrentDirectory: process.cwd, getCanonicalFileName: String, getNewLine: () => "\n" };
process.stdout.write(ts.formatDiagnostics([...program.getSyntacticDiagnostics(), ...errors], host));
