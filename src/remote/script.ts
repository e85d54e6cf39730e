// Turns a file in scripts/ and its values into text that a machine's shell runs.
//
// A script takes its values from standard input, one a line, each by a line of its own such as `IFS= read -r owner`. It names
// a library by a line such as `. ./lib/docker.sh`, and a Python program as "$(cat ./python/find_data.py)". A machine has none
// of these files, so their text is sent in place of their names.
import { CutoverError, invalid } from "../contracts/errors.js";
import { shellWord } from "../system/printable.js";
import DOCKER from "./scripts/lib/docker.sh" with { type: "text" };
import INSTALLED from "./scripts/lib/installed.sh" with { type: "text" };
import LOCK from "./scripts/lib/lock.sh" with { type: "text" };
import PYTHON from "./scripts/lib/python.sh" with { type: "text" };
import TAILS from "./scripts/lib/tails.sh" with { type: "text" };
import AWAIT_MARKER from "./scripts/python/await_marker.py" with { type: "text" };
import CONNECTIONS from "./scripts/python/connections.py" with { type: "text" };
import CONTAINER_VIEWS from "./scripts/python/container_views.py" with { type: "text" };
import CREATE_CONTAINERS from "./scripts/python/create_containers.py" with { type: "text" };
import DATABASE_FILES from "./scripts/python/database_files.py" with { type: "text" };
import DESCRIBE_CONTAINERS from "./scripts/python/describe_containers.py" with { type: "text" };
import DOCKER_API from "./scripts/python/docker_api.py" with { type: "text" };
import ENDED_REQUESTS from "./scripts/python/ended_requests.py" with { type: "text" };
import FIND_DATA from "./scripts/python/find_data.py" with { type: "text" };
import GATE from "./scripts/python/gate.py" with { type: "text" };
import HOLD from "./scripts/python/hold.py" with { type: "text" };
import IMAGE_FILES from "./scripts/python/image_files.py" with { type: "text" };
import LAYERS from "./scripts/python/layers.py" with { type: "text" };
import MERGE_FILES from "./scripts/python/merge_files.py" with { type: "text" };
import OWN_INIT from "./scripts/python/own_init.py" with { type: "text" };
import PROCESSES from "./scripts/python/processes.py" with { type: "text" };
import PROXY from "./scripts/python/proxy.py" with { type: "text" };
import RECEIVE_FILES from "./scripts/python/receive_files.py" with { type: "text" };
import REGISTRY_DIGEST from "./scripts/python/registry_digest.py" with { type: "text" };
import SCHEMA_FILES from "./scripts/python/schema_files.py" with { type: "text" };
import SEND_FILES from "./scripts/python/send_files.py" with { type: "text" };
import STOP_CONTAINERS from "./scripts/python/stop_containers.py" with { type: "text" };
import STOPPING from "./scripts/python/stopping.py" with { type: "text" };
import VOLUME from "./scripts/python/volume.py" with { type: "text" };
import VOLUME_BOOT from "./scripts/python/volume_boot.py" with { type: "text" };
import VOLUME_DEVICE from "./scripts/python/volume_device.py" with { type: "text" };
import VOLUME_FOLDERS from "./scripts/python/volume_folders.py" with { type: "text" };
import VOLUME_SET_UP from "./scripts/python/volume_set_up.py" with { type: "text" };
import VOLUME_STATE from "./scripts/python/volume_state.py" with { type: "text" };
import WIND_DOWN from "./scripts/python/wind_down.py" with { type: "text" };
import WRITE_FILES from "./scripts/write-files.sh" with { type: "text" };

const LIBRARIES: Record<string, string> = {
  docker: DOCKER,
  installed: INSTALLED,
  lock: LOCK,
  python: PYTHON,
  tails: TAILS,
};

const MODULES: Record<string, string> = {
  await_marker: AWAIT_MARKER,
  connections: CONNECTIONS,
  container_views: CONTAINER_VIEWS,
  create_containers: CREATE_CONTAINERS,
  database_files: DATABASE_FILES,
  describe_containers: DESCRIBE_CONTAINERS,
  docker_api: DOCKER_API,
  ended_requests: ENDED_REQUESTS,
  find_data: FIND_DATA,
  gate: GATE,
  hold: HOLD,
  image_files: IMAGE_FILES,
  layers: LAYERS,
  merge_files: MERGE_FILES,
  own_init: OWN_INIT,
  processes: PROCESSES,
  proxy: PROXY,
  receive_files: RECEIVE_FILES,
  registry_digest: REGISTRY_DIGEST,
  schema_files: SCHEMA_FILES,
  send_files: SEND_FILES,
  stop_containers: STOP_CONTAINERS,
  stopping: STOPPING,
  volume: VOLUME,
  volume_boot: VOLUME_BOOT,
  volume_device: VOLUME_DEVICE,
  volume_folders: VOLUME_FOLDERS,
  volume_set_up: VOLUME_SET_UP,
  volume_state: VOLUME_STATE,
  wind_down: WIND_DOWN,
};

type Value = string | number | boolean;

function named<T>(table: Record<string, T>, name: string): T {
  const found = table[name];
  if (found === undefined) throw new CutoverError("unexpected", `A script names ${name}, which was not given.`);
  return found;
}

/** A Python program as one text, in which each of our modules stands in place of its first import. */
export function pythonProgram(name: string, included = new Set<string>()): string {
  if (included.has(name)) return "";
  included.add(name);
  return named(MODULES, name).replace(/^from (\w+) import .*$/gm, (_, module: string) =>
    pythonProgram(module, included),
  );
}

function withNamedFiles(file: string): string {
  return file
    .replace(/^\. \.\/lib\/(\w+)\.sh$/gm, (_, name: string) => named(LIBRARIES, name))
    .replace(/"\$\(cat \.\/python\/(\w+)\.py\)"/g, (_, name: string) => shellWord(pythonProgram(name)));
}

/** Values as lines of standard input. Text that may have a line break must be JSON, or go through `escaped`. */
export function lines(values: Value[]): string {
  const texts = values.map(String);
  if (texts.some((text) => /[\n\0]/.test(text)))
    throw invalid("invalid-input", "A value for a machine has a line break or a NUL character.");
  return texts.map((text) => `${text}\n`).join("");
}

/** Any text as one line, which `printf %b` turns back into that text. */
export function escaped(text: string): string {
  return text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
}

/**
 * `rest` follows the values on standard input. printf is built into the shell, so none of it shows in the list of processes.
 * Two results can be joined with `+`: the second then runs if the first has succeeded.
 */
export function script(file: string, values: Record<string, Value> = {}, rest = ""): string {
  const names = file.match(/(?<=^IFS= read -r )\w+$/gm) ?? [];
  const input = lines(names.map((name) => named(values, name))) + rest;
  return `printf %s ${shellWord(input)} | (\n${withNamedFiles(file)})\n`;
}

/** One program with its arguments, for when standard input is the user's, or there is nothing more to a script. */
export function command(...words: string[]): string {
  return `${words.map(shellWord).join(" ")}\n`;
}

/** `files` has each file's text by its whole path. */
export function writeFiles(files: Record<string, string>): string {
  return script(WRITE_FILES, {}, lines(Object.entries(files).flatMap(([path, text]) => [path, escaped(text)])));
}

/** Scripts print lines such as "open 3". This gives what follows the word on each line that starts with it. */
export function linesAfter(word: string, output: string): string[] {
  return output.split("\n").flatMap((line) => (line.startsWith(`${word} `) ? line.slice(word.length + 1) : []));
}
