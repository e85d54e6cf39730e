#!/usr/bin/env node
import { fileURLToPath } from "node:url";
import { runCompiled } from "./code-cache.js";

// V8 keeps only the functions that a run has called, so the commands that people wait for each get their own.
const profile = ["status", "rollback", "deploy"].find((command) => process.argv.includes(command)) ?? "other";

runCompiled(fileURLToPath(new URL("cli.cjs", import.meta.url)), profile);
