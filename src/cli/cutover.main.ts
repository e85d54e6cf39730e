#!/usr/bin/env node
import { parse } from "./command-line.js";
import { run } from "./run.js";

// A reader that has gone away, as after `| head`, must not stop a deploy.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

const commandLine = parse(process.argv.slice(2));
const { answer, flags } = commandLine;

if (answer && "text" in answer && !flags.json) process.stdout.write(answer.text);
else void run(commandLine);
