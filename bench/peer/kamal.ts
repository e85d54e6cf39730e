// Kamal as a side of the comparison. Its config says where things are, and leaves all else at Kamal's defaults.
import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { timeToExit } from "../support/timing.js";
import { bootServers } from "./servers.js";
import { openSite, type Site } from "./site.js";
import { APP, type Stage } from "./stage.js";

/** Kamal has no step for migrations. Rails runs them as the container starts, which is quicker than a hook. */
const MIGRATE_AND_SERVE = "sh -c 'app migrate && exec app serve'";

const MAKE_REPOSITORY = `
  git init --quiet
  git config user.name Bench
  git config user.email bench@example.com
  git add .
  git commit --quiet --message "Deploy with Kamal"
`;

/** Null if there is no `kamal` on the PATH. */
export function findKamal(): { version: string; proxyImage: string } | null {
  const { error, status, stdout, stderr } = spawnSync("kamal", ["version"], { encoding: "utf8" });
  if (error) return null;
  if (status !== 0) throw new Error(`\`kamal version\` failed:\n${stderr}${stdout}`);
  const proxyImage = process.env.KAMAL_PROXY_IMAGE;
  if (!proxyImage || !existsSync(proxyImage))
    throw new Error(
      "Guests cannot reach Docker Hub. Set KAMAL_PROXY_IMAGE to the absolute path of a file that `docker save` made of Kamal's proxy.",
    );
  return { version: stdout.trim(), proxyImage };
}

export async function openKamal(stage: Stage, proxyImage: string, deployCommand: string): Promise<Site> {
  const { project, key, guests, hosts, origins } = await bootServers(stage);
  for (const guest of guests) {
    // Kamal uploads with scp, which a cloud's image has and the guest does not.
    copyFileSync("/usr/bin/scp", join(guest.disk.root, "usr/bin/scp"));
    copyFileSync(proxyImage, join(guest.disk.root, "root/proxy.tar"));
    await guest.exec("docker load --input /root/proxy.tar && rm /root/proxy.tar");
  }
  const { server, username } = stage.login;
  const config = {
    service: APP.name,
    image: APP.name,
    servers: {
      web: { hosts, ...(stage.has("migration") && { cmd: MIGRATE_AND_SERVE }) },
      ...(stage.has("workers") && { jobs: { hosts, cmd: "app worker" } }),
    },
    proxy: { app_port: APP.port, healthcheck: { path: APP.check } },
    registry: { server, username, password: ["REGISTRY_PASSWORD"] },
    env: { secret: ["REDIS_URL", "SETTING"] },
    builder: { arch: process.arch === "x64" ? "amd64" : process.arch },
    ssh: { keys: [key], keys_only: true, config: false },
  };
  // JSON is YAML too.
  project.write("config/deploy.yml", JSON.stringify(config, null, 2));
  const secrets = Object.keys(stage.variables).map((name) => `${name}=$${name}\n`);
  project.write(".kamal/secrets", secrets.join(""));
  // `kamal rollback` fails outside a repository.
  await timeToExit(() => project.spawn(["sh", "-ec", MAKE_REPOSITORY]));

  const kamal = (...args: string[]) => project.spawn(["kamal", ...args]);
  return openSite(stage, {
    origins,
    // Only `deploy` starts the proxy.
    deploy: (version) => kamal(version === "v1" ? "deploy" : deployCommand, "--skip-push", "--version", version),
    rollBack: (version) => kamal("rollback", version),
    restart(version, variables) {
      Object.assign(project.env, variables);
      return kamal("app", "boot", "--version", version);
    },
  });
}
