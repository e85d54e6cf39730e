// A user's program that calls the library: `node through-library.js <the package's index.js> <method> [version]`.
import { pathToFileURL } from "node:url";

const [index, method, ...args] = process.argv.slice(2);
const { EXIT_CODES, openEnvironment } = await import(pathToFileURL(index).href);

const environment = await openEnvironment({ onEvent: (event) => console.error(Object.values(event).join(" ")) });
const result = await environment[method](...args);
console.log(JSON.stringify(result));
process.exitCode = EXIT_CODES[result.outcome];
