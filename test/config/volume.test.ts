import { loadConfig } from "../../src/config/load.js";
import { createProject } from "../support/project.js";

const original = { ...process.env };
afterEach(() => void (process.env = { ...original }));

const cloud = (more = "") => `digitalocean({ region: "nyc3", size: "s-1vcpu-1gb", image: "debian-12-x64", ${more} })`;
const RELEASE = { app: "shop", environment: "test", version: "1.4.2", release: "r1-abcdef", outputs: {} };
const VOLUME = { size: "10GB", paths: ["/app/storage"] };

async function load(service, environment = {}, platform = cloud()) {
  const keys = { service: { image: "shop:1", port: 3000, ...service }, checks: [{ path: "/up" }], ...environment };
  const project = await createProject({ platform, environment: keys });
  process.env = { ...project.env };
  const config = await loadConfig({ cwd: project.directory });
  return { volume: config.service.volume, spec: await config.service.spec(RELEASE) };
}

const withVolume = (keys) => load({ volume: { ...VOLUME, ...keys } });

test("only the paths and a rehearsal that is turned off are inputs of a machine", async () => {
  const usual = await withVolume({});
  const other = await withVolume({ size: "20GB", keepSnapshots: 3, rehearse: true });

  expect(usual.volume).toEqual({ sizeGb: 10, paths: ["/app/storage"], keepSnapshots: 10 });
  expect(usual.spec.volume).toStrictEqual({ paths: ["/app/storage"] });
  expect(other.volume).toMatchObject({ sizeGb: 20, keepSnapshots: 3 });
  expect(other.spec).toStrictEqual(usual.spec);
  expect((await withVolume({ rehearse: false })).spec.volume).toEqual({ paths: ["/app/storage"], rehearse: false });
  expect((await load({})).spec).not.toHaveProperty("volume");
});

test.each([
  ["10 GiB", 10],
  [" 10g ", 10],
  ["1TB", 1024],
  ["1.5tb", 1536],
  ["2048MB", 2],
  ["16TB", 16_384],
])("the size %j is %i GB", async (size, sizeGb) => {
  expect((await withVolume({ size })).volume.sizeGb).toBe(sizeGb);
});

test("paths are taken as people type them, in any order", async () => {
  const paths = ["/var/lib/gitea/", " /data//uploads", "/data-old", "/data/", "/etc/gitea", "/app/../data"];

  expect((await withVolume({ paths })).spec.volume.paths).toEqual([
    "/data",
    "/data-old",
    "/etc/gitea",
    "/var/lib/gitea",
  ]);
});

test("scratch may cover all that the volume does not", async () => {
  expect((await load({ volume: VOLUME, scratch: ["/"] })).volume.paths).toEqual(["/app/storage"]);
});

test.each([
  [{ size: 10 }, 'size needs a unit. Did you mean "10GB"?'],
  [{ size: "10" }, 'size needs a unit. Did you mean "10GB"?'],
  [{ size: 10 * 1024 ** 3 }, 'size must be in gigabytes, such as "10GB"'],
  [{ size: "1.5GB" }, 'size must be a whole number of gigabytes. Did you mean "2GB"?'],
  [{ size: "500MB" }, 'size must be at least "1GB"'],
  [{ size: "17TB" }, 'size must be at most "16TB"'],
  [{ size: "-1GB" }, 'size must be a size, such as "10GB"'],
  [{ size: undefined }, "size is required"],
  [{ paths: undefined }, "paths is required"],
  [{ paths: undefined, path: "/data" }, 'path is not a known key. Did you mean "paths"?'],
  [{ paths: [] }, "paths must name at least one folder"],
  [{ paths: "/data" }, "paths must be a list"],
  [{ paths: ["storage"] }, "paths[0] must be an absolute path"],
  [{ paths: ["/data/*"] }, "paths[0] must be a folder, not a pattern"],
  [{ paths: ["/da\nta"] }, "paths[0] must have no line break"],
  [{ paths: ["/data", "/data/.."] }, "paths[1] cannot be /, which"],
  [{ paths: ["/etc/"] }, "paths[0] cannot be /etc, which"],
  [{ paths: ["/usr/local/bin"] }, "paths[0] cannot be /usr/local/bin, which"],
  [{ paths: ["/dev/shm"] }, "paths[0] is provided by the kernel"],
  [{ paths: ["/app/storage/shop.sqlite3"] }, 'paths[0] looks like a database file. Name its folder, "/app/storage"'],
  ...[
    "/rails/db/production.sqlite3",
    "/app/prisma/dev.db",
    "/var/www/html/database/database.sqlite",
    "/srv/shop/db.sqlite3",
  ].map((path): [object, string] => [
    { paths: [path] },
    "paths[0] looks like a database file. Move it to a folder of its own, with no code or migrations",
  ]),
  ...["/data:z", "/data:cached", "/data:rw,z", "/data:"].map((path): [object, string] => [
    { paths: [path] },
    `paths[0] must be only the folder in the container. Did you mean "/data"? With a colon, Docker's`,
  ]),
  [{ paths: ["data:ro"] }, "paths[0] must be only the folder in the container. With a colon"],
  [{ paths: ["/shop.db"] }, "paths[0] looks like a database file. Move it to a folder of its own"],
  [{ paths: ["/app/shop.db"] }, "paths[0] looks like a database file. Move it to a folder of its own"],
  [
    { paths: ["/srv/shop:/rails/storage"] },
    'paths[0] must be only the folder in the container. Did you mean "/rails/storage"?',
  ],
  [{ paths: ["storage:/data:rw"] }, 'paths[0] must be only the folder in the container. Did you mean "/data"?'],
  [{ paths: ["/data:rw"] }, 'paths[0] must be only the folder in the container. Did you mean "/data"?'],
  [{ paths: ["/data, /uploads"] }, "paths[0] must be one folder"],
  [{ keepSnapshots: 0 }, "keepSnapshots must be at least 1"],
  [{ keepSnapshots: 21 }, "keepSnapshots must be at most 20"],
])("a volume with %j is refused", async (keys, words) => {
  await expect(withVolume(keys)).rejects.toThrow(`environments.test.service.volume.${words}`);
});

test.each([
  ["Docker's way to write it", [{ volume: "data:/data" }], "service.volume must be an object, such as {"],
  ["a misspelt key", [{ volumes: VOLUME }], 'Did you mean "volume"?'],
  ["an unknown key beside it", [{ volume: VOLUME, prot: 1 }], 'Did you mean "port"?'],
  ["its path in scratch", [{ volume: VOLUME, scratch: ["/app/storage/"] }], 'scratch has "/app/storage", which'],
  ["a balancer", [{ volume: VOLUME }, {}, cloud("balancer: true")], "volume does not go with `balancer`"],
  ["a fleet", [{ volume: VOLUME }, {}, cloud("count: 2, balancer: true")], "only one machine at a time"],
  ["a count alone", [{ volume: VOLUME }, {}, cloud("count: 2")], "count above 1 needs `balancer`"],
  ["steps", [{ volume: VOLUME }, { steps: [{ weight: 5, for: "1m" }] }], "steps does not go with `service.volume`"],
  [
    "the local platform",
    [{ volume: VOLUME }, {}, 'local({ port: 8080, command: ["app"] })'],
    "needs the platform digitalocean",
  ],
])("a volume with %s is refused", async (_, given, words) => {
  await expect(load(...given)).rejects.toThrow(words);
});
