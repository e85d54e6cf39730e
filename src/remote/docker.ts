// Docker's API, from a script. Its command takes no variable with a line break other than on a command line, and is several
// times slower to start than curl.
import { sh } from "../system/sh.js";
import type { JsonObject } from "../contracts/json.js";

/** `api PATH [curl's options]` sets `reply`, or ends the script with Docker's message. */
export const API = sh`
  api() {
    path=$1
    shift
    reply=$(curl -s --unix-socket /var/run/docker.sock --noproxy '*' -w '%{http_code}' "$@" "http://localhost/$path") ||
      { echo "Docker does not answer at /var/run/docker.sock (curl exited with $?)." >&2; exit 1; }
    case $reply in *2?? | *304) return ;; esac
    printf '%s\n' "\${reply%???}" | sed 's/^{"message":"\(.*\)"}$/\1/; s/\\\(["\\]\)/\1/g' >&2
    exit 1
  }
`;

/** Defines `create NAME`, which takes the container's settings on standard input. */
const CREATE =
  API + sh`create() { api "containers/create?name=$1" -H 'Content-Type: application/json' --data-binary @-; }`;

function create(name: string, settings: JsonObject): string {
  return CREATE + sh`printf %s ${JSON.stringify(settings)} | create ${name}`;
}

export function createAndStart(name: string, settings: JsonObject): string {
  return create(name, settings) + sh`api containers/${name}/start -X POST`;
}

/** Sets `names` to the containers that match. An image's labels are in the reply too, but none is a list. */
export function matching(filter: Record<string, string[]>): string {
  const listing = sh`
    api containers/json -G -d all=1 --data-urlencode ${`filters=${JSON.stringify(filter)}`}
    names=$(printf %s "$reply" | grep -o '"Names":\["/[^"]*' | cut -d / -f 2)
  `;
  return API + listing;
}

function inBackground(script: string): string {
  return `(\n${script}\n) &\njobs="$jobs $!"\n`;
}

function awaitingJobs(script: string): string {
  return `jobs= failed=0\n${script}for job in $jobs; do wait $job || failed=$?; done\n[ $failed = 0 ] || exit $failed\n`;
}

/** Runs the scripts side by side, and fails once all have ended if any has. */
export function atOnce(...scripts: string[]): string {
  return awaitingJobs(scripts.map(inBackground).join(""));
}

const START_ONE = sh`said=$(api "containers/$name/start" -X POST 2>&1) || { printf '%s\n' "\${name#cutover-}: $said" >&2; exit 1; }`;

/** Starts all of `names` at once. */
export const START_ALL = awaitingJobs(`for name in $names; do\n${inBackground(START_ONE)}done\n`);
