// Builds dist/: the library, and one executable for each `<name>.main.ts`. Bundling keeps start-up short, because Node
// loads a few files instead of hundreds. Dynamic imports stay lazy.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const dist = join(root, "dist");

/** Nearly every command loads these, so the parts that are used go into dist/. The other packages stay external. */
const INLINED = [
  "@aws-sdk/client-ec2",
  "@aws-sdk/client-elastic-load-balancing-v2",
  "@aws-sdk/client-s3",
  "@smithy/undici-http-handler",
  "commander",
  "dotenv",
  "execa",
  "fastest-levenshtein",
  "micro-key-producer",
  "mustache",
  "p-retry",
  "picocolors",
  "undici",
  "yaml",
  "zod",
];

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

function licenceNotices(inputs) {
  const folders = inputs.map((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0]).filter(Boolean);
  const notices = [...new Set(folders)].sort().map((relative) => {
    const folder = join(root, relative);
    const { name, version, license } = manifestIn(folder);
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    // A few of the AWS SDK's packages lack the file that the others have.
    if (!licence && name.startsWith("@aws-sdk/") && license === "Apache-2.0")
      return `${name} ${version}\n\nUnder the Apache License 2.0, as given for @aws-sdk/client-s3.\n`;
    if (!licence) throw new Error(`${name} has no licence file, so it cannot be bundled.`);
    return `${name} ${version}\n\n${readFileSync(join(folder, licence), "utf8").trim()}\n`;
  });
  return ["The files in this folder include parts of the following packages.\n", ...notices].join("\n---\n\n");
}

const executables = readdirSync(join(root, "src"), { recursive: true })
  .filter((file) => file.endsWith(".main.ts"))
  .map((file) => ({ in: join(root, "src", file), out: basename(file, ".main.ts") }));
const { dependencies, peerDependencies } = manifestIn(root);

rmSync(dist, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: [{ in: join(root, "src/index.ts"), out: "index" }, ...executables],
  absWorkingDir: root,
  outdir: dist,
  bundle: true,
  splitting: true,
  chunkNames: "chunks/[name]-[hash]",
  format: "esm",
  platform: "node",
  target: "node20",
  external: Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !INLINED.includes(name)),
  preserveSymlinks: true,
  // Only the ES build of the AWS SDK lets its unused commands be left out.
  mainFields: ["module", "main"],
  metafile: true,
  logLevel: "warning",
  // The CommonJS packages among the inlined ones require Node's own modules.
  banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
});
writeFileSync(join(dist, "THIRD-PARTY-LICENSES.txt"), licenceNotices(Object.keys(metafile.inputs)));
for (const { out } of executables) chmodSync(join(dist, `${out}.js`), 0o755);
