// Builds dist/: the library, and one executable for each `<name>.main.ts`. Bundling keeps start-up short, because Node
// loads a few chunks instead of every source file. Dynamic imports stay lazy, and packages stay external.
import { chmodSync, readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const dist = join(root, "dist");

const executables = readdirSync(join(root, "src"), { recursive: true })
  .filter((file) => file.endsWith(".main.ts"))
  .map((file) => ({ in: join(root, "src", file), out: basename(file, ".main.ts") }));

rmSync(dist, { recursive: true, force: true });
await build({
  absWorkingDir: root,
  entryPoints: [{ in: join(root, "src/index.ts"), out: "index" }, ...executables],
  outdir: dist,
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  packages: "external",
  logLevel: "warning",
});
for (const { out } of executables) chmodSync(join(dist, `${out}.js`), 0o755);
