// Follows docs/tutorial.md block by block, outside the checkout, with the stand-ins' names in place of the page's.
// It installs cutover from a git URL, on Node 24 and npm 12. test/e2e/package.install.ts installs the tarball, on Node 20.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { read, ROOT } from "../docs/pages.js";
import type { Bed } from "../real/bed/bed.js";
import { useBed } from "../real/bed/use-bed.js";
import { buildAt } from "../real/shop.js";
import { startMinio } from "../support/minio.js";
import { putOnPath } from "../support/plugins/shim.js";
import { createProject, type Project } from "../support/project.js";
import { buildScript } from "../support/scratch.js";
import { toolPath } from "../support/tools.js";

const CONFIG = "orchestrator.config.ts";
const TARBALL = "./cutover-0.1.0.tgz";
const TIMEOUT_MS = 15 * 60_000;

/** A repository that has been pushed once, and a `gh` for it. */
async function repositoryOn(bed: Bed): Promise<Project> {
  const own = [toolPath("npm12", "npm"), toolPath("node24", "node")].map(dirname);
  // `npm run` has added the checkout's programs, and its own settings.
  const folders = bed.cloud.env.PATH.split(delimiter).filter((folder) => !folder.includes("node_modules"));
  const PATH = [...own, ...folders].join(delimiter);
  const ofNpmRun = Object.keys(process.env).filter((name) =>
    /^npm_(?!config_(cache|userconfig|offline|omit_lock.*)$)/.test(name),
  );
  // Every credential has to come from .env, or from the job's secrets.
  const env = {
    ...bed.cloud.env,
    PATH,
    ...Object.fromEntries([...ofNpmRun, "DIGITALOCEAN_TOKEN"].map((name) => [name])),
  };
  const files = { "package.json": '{ "name": "shop", "private": true }' };
  const project = await createProject({ config: null, files, env });
  for (const path of [join(project.root, "node_modules"), project.path("app.mjs")]) rmSync(path);

  const github = (project.env.STAND_IN_GITHUB = join(project.root, "github"));
  mkdirSync(github);
  writeFileSync(join(github, "settings.json"), JSON.stringify({ environments: {}, cache: {}, runs: 0 }));
  // Without "--", Node would take --env-file for its own.
  putOnPath(project, "gh", `exec "${process.execPath}" -- "${buildScript("test/tutorial/gh.script.ts")}" "$@"`);
  const started = await project.spawn([
    "sh",
    "-ec",
    `git init --quiet --bare --initial-branch main "$STAND_IN_GITHUB/shop.git"
     git init --quiet --initial-branch main && git config user.name Test && git config user.email test@example.com
     git add --all && git commit --quiet --message Start
     git remote add origin "$STAND_IN_GITHUB/shop.git" && git push --quiet --set-upstream origin main
     node --version && npm --version`,
  ]).finished;
  expect(started).toMatchObject({ code: 0, stdout: expect.stringMatching(/^v24\..*\n12\./) });
  return project;
}

function applyDiff(project: Project, diff: string): void {
  for (const hunk of diff.split("...\n")) {
    const side = (sign: string) => hunk.replace(new RegExp(`^(?:[${sign}]|.*\n)`, "gm"), "");
    expect(project.read(CONFIG)).toContain(side("-"));
    project.write(CONFIG, project.read(CONFIG).replace(side("-"), side("+")));
  }
}

/** Takes the page's sections in their order. Each call does the next one, and returns what its commands printed. */
function reader(project: Project, names: Record<string, string>) {
  const page = Object.entries(names).reduce(
    (text, [name, own]) => text.replaceAll(name, own),
    read("docs/tutorial.md"),
  );
  const unread = page.split(/^## /m).slice(1);
  async function follow(heading: string): Promise<string> {
    const section = unread.shift();
    expect(section.split("\n")[0]).toBe(heading);
    let printed = "";
    for (const [, language, text] of section.matchAll(/^```(\w+)\n([^]*?)^```/gm)) {
      if (language === "diff") applyDiff(project, text);
      else if (language === "dotenv") project.write(".env", project.read(".env") + text);
      else {
        const { code, stdout, stderr } = await project.spawn([language, "-ec", text]).finished;
        if (code !== 0) throw new Error(`${text}exited ${code}:\n${stderr}${stdout}`);
        printed += stdout + stderr;
      }
    }
    return printed;
  }
  return { follow, unread };
}

async function followTutorial(bed: Bed, minio): Promise<void> {
  const { cloud, domain, pebble, registry } = bed;
  const site = `https://${domain}`;
  for (const tag of ["1.0.0", "1.1.0"]) await registry.push(`ghcr.io/acme/shop:${tag}`);
  const project = await repositoryOn(bed);
  const commit = execFileSync("git", ["rev-parse", "HEAD"], { cwd: ROOT, encoding: "utf8" }).trim();
  const { follow, unread } = reader(project, {
    [TARBALL]: `git+${pathToFileURL(ROOT).href}#${commit}`,
    "shop.example.com": domain,
    "acme-deploys": minio.bucket,
    "https://nyc3.digitaloceanspaces.com": minio.endpoint,
    "<token>": cloud.env.DIGITALOCEAN_TOKEN,
    "<Spaces key>": minio.env.AWS_ACCESS_KEY_ID,
    "<Spaces secret>": minio.env.AWS_SECRET_ACCESS_KEY,
    "<passphrase>": "5c1f0e7d2b9a48c6",
  });

  await follow("Install");
  // Pebble stands in for Let's Encrypt, and the waits are cut short. Nothing else differs from the page.
  const pace = `endpoint: { ca: ${JSON.stringify(pebble.root)} }, interval: "250ms", watch: "1s", drain: "0s",`;
  const config = project.read(CONFIG).replace("service: {", `${pace} $& acme: ${JSON.stringify(pebble.acme)},`);
  project.write(CONFIG, config);

  expect(await follow("Deploy")).toContain(`${domain}. A ${bed.address()}`);
  const first = bed.live();
  bed.dns.point(domain, bed.address());
  expect(await follow("Turn on HTTPS")).toMatch(new RegExp(`URL +${site}\n`));
  expect(await buildAt(bed, site)).toBe("1.0.0");

  expect(await follow("Share the state")).toMatch(/Live +1\.0\.0/);
  expect(bed.guests().map(({ id }) => id)).toEqual([first.id]);
  rmSync(project.path(".cutover"), { recursive: true });

  const release = await follow("Release from a pipeline");
  const [, spare] = /Create the spare \((r[\w-]+)\)/.exec(release) ?? [];
  expect(release).toMatch(new RegExp(`Live +1\\.1\\.0 \\(${spare}\\)`));
  expect([await buildAt(bed, site), bed.guests().length]).toEqual(["1.1.0", 2]);
  const pushed = execFileSync("git", ["ls-files"], { cwd: project.directory, encoding: "utf8" });
  expect(pushed).not.toMatch(/^(\.env|\.cutover|node_modules)/m);

  const rollback = await follow("Roll back");
  expect(rollback).toMatch(/rollback.*restored/);
  // The install came from the release's cache.
  expect(rollback).not.toMatch(/added \d+ packages/);
  expect([await buildAt(bed, site), bed.guests().map(({ id }) => id)]).toEqual(["1.0.0", [first.id]]);
  expect(unread).toEqual([]);

  expect(await project.spawn(["npx", "cutover", "destroy", "--yes"]).finished).toMatchObject({ code: 0 });
  expect(await cloud.inventory()).toEqual([]);
}

const bed = useBed("digitalocean");

test(
  "the tutorial works",
  async () => {
    const minio = await startMinio();
    await followTutorial(bed, minio).finally(minio.stop);
  },
  TIMEOUT_MS,
);
