// For `node --require`. Counts this process's file-system calls on paths under COUNT_UNDER, into the file COUNT_INTO.
const { promises, writeFileSync } = process.getBuiltinModule("node:fs");

const { COUNT_UNDER: folder, COUNT_INTO: file } = process.env;
let count = 0;

for (const [name, original] of Object.entries(promises)) {
  if (typeof original !== "function") continue;
  promises[name] = (path, ...rest) => {
    if (String(path).startsWith(folder)) count++;
    return original(path, ...rest);
  };
}
process.on("exit", () => writeFileSync(file, String(count)));
