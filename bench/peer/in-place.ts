// The baseline where Kamal is not installed: one SSH session a server, which pulls the image and replaces the container.
// It has no proxy, no check and no lock, and the site is down in between.
import { bootServers } from "./servers.js";
import { openSite, type Site } from "./site.js";
import { APP, type Stage } from "./stage.js";

const ON_EACH = `
  script=$1; shift
  for host; do
    ssh -F /dev/null -i key -o BatchMode=yes -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=known-hosts "root@$host" "$script" &
    sessions="$sessions $!"
  done
  for session in $sessions; do wait "$session" || exit; done
`;

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

export async function openInPlace(stage: Stage): Promise<Site> {
  const { project, hosts, origins } = await bootServers(stage);
  const { server, username, password } = stage.login;
  const env = { REDIS_URL: stage.variables.REDIS_URL, SETTING: stage.variables.SETTING };

  function replace(version: string, { isNew = false } = {}) {
    const image = `${stage.repository}:${version}`;
    const run = ["docker run", ...Object.entries(env).map((pair) => `-e ${quoted(pair.join("="))}`)].join(" ");
    const lines = [
      "set -e",
      isNew && `printf %s ${quoted(password)} | docker login ${server} -u ${username} --password-stdin`,
      isNew && `docker pull ${image}`,
      isNew && stage.has("migration") && `${run} --rm ${image} app migrate`,
      "docker ps --quiet | xargs -r docker stop",
      `${run} -d -p 80:${APP.port} ${image}`,
      stage.has("workers") && `${run} -d ${image} app worker`,
    ];
    return project.spawn(["sh", "-c", ON_EACH, "sh", lines.filter(Boolean).join("\n"), ...hosts]);
  }

  return openSite(stage, {
    origins,
    deploy: (version) => replace(version, { isNew: true }),
    rollBack: (version) => replace(version),
    restart(version, variables) {
      Object.assign(env, variables);
      return replace(version);
    },
  });
}
