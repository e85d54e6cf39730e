// What would be lost with a machine: declared volumes, database files, and commands that still run.
import * as z from "zod";
import type { Holdings } from "../contracts/remote.js";
import { plainPath } from "../system/plain-path.js";
import { sh } from "../system/sh.js";
import { matching } from "./docker.js";

const declared = z.record(z.string(), z.unknown()).nullable();

export function declaredVolumes(image: string): string {
  return sh`docker image inspect --format '{{json .Config.Volumes}}' ${image}`;
}

export function volumesIn(output: string): string[] {
  return [...new Set(Object.keys(declared.parse(JSON.parse(output)) ?? {}).map(plainPath))].sort();
}

export const FIND_HOLDINGS =
  matching({ name: ["^/?cutover-exec-"], status: ["running"] }) +
  sh`
    echo $names | wc -w
    docker inspect --format '{{json .Config.Volumes}}' cutover-app 2>/dev/null || echo null
  `;

export function holdingsIn(output: string): Holdings {
  const [commands, volumes = "null"] = output.split("\n");
  return { volumes: volumesIn(volumes), databases: [], commands: Number(commands) };
}
