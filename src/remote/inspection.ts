// Parses what scripts/inspect.sh reports about a machine. A line that cannot be parsed is left out.
import * as z from "zod";
import { parseJson } from "../system/attempts.js";
import { killThatEnded, memoryKillIn, type MemoryKill } from "./kernel-log.js";
import { linesAfter } from "./script.js";
import { exitsAmong, workerEvent, type WorkerExit } from "./worker-exits.js";

const container = z.object({
  Id: z.string().optional(),
  Name: z.string().transform((name) => name.replace(/^\//, "")),
  RestartCount: z.number(),
  State: z.object({
    Status: z.string(),
    ExitCode: z.number(),
    OOMKilled: z.boolean(),
    StartedAt: z.string(),
    FinishedAt: z.string(),
  }),
  Labels: z.record(z.string(), z.string()).nullable(),
  RestartPolicy: z.string().optional(),
});

/**
 * After a reboot, a machine that should have the volume is "returning" until it has mounted it, and then "missing" if it could
 * not. One that was rehearsing has its "scratch-gone".
 */
const volume = z.discriminatedUnion("state", [
  z.object({ state: z.enum(["rehearsing", "scratch-gone", "let-go", "returning", "read-only"]) }),
  z.object({ state: z.literal("mounted"), freeKibibytes: z.number() }),
  z.object({ state: z.literal("missing"), trouble: z.string() }),
]);

const bootResult = z.object({ v1: z.object({ errors: z.array(z.string()) }) });

const bootStatus = z.object({
  v1: z.object({
    stage: z.string().nullish(),
    "modules-config": z.object({ finished: z.number().nullable() }).optional(),
  }),
});

export type Container = z.output<typeof container> & { uptimeMs: number };

export interface Unit {
  name: string;
  /** What `systemctl show` gives, such as ActiveState. */
  properties: Partial<Record<string, string>>;
}

interface Socket {
  port: number;
  isLoopback: boolean;
}

export interface Inspection {
  /** On the machine's clock. */
  nowMs: number;
  /** cloud-init's errors. Null until it has finished. */
  bootErrors: string[] | null;
  /** Docker runs, and there is no boot script to wait for. */
  isReadyEarly: boolean;
  hasBootScript: boolean;
  /** The keys of the user's cloud-config, and the modules that run the user's other scripts, such as "scripts_per_boot". */
  ownKeys: string[];
  /** cloud-init has only its last stage left, which runs scripts. */
  isConfigured: boolean;
  /** The module that cloud-init began last. Null between its stages, and once it has finished. */
  bootModule: string | null;
  runsRuncmd: boolean;
  /** One of the commands in cutover's own user data has failed. */
  hasOpenDoor: boolean;
  /** The service has been started, but Docker no longer runs and is not about to. */
  isDockerDown: boolean;
  /** From the kernel's log, oldest first. */
  memoryKills: MemoryKill[];
  /** The end of cloud-init's log, for `latestLine`. */
  bootLog: string;
  freeKibibytes: number[];
  /** Null on a release without a volume. */
  volume: z.output<typeof volume> | null;
  units: Unit[];
  containers: Container[];
  /** The sockets on which the app listens, inside its container. */
  appSockets: Socket[];
  /** How many workers were made on this machine. */
  workerCount: number;
  /** Of all the service's containers, oldest first. Null if Docker did not answer. */
  workerExits: WorkerExit[] | null;
}

function unitIn(line: string): Unit {
  const [name = "", ...pairs] = line.split(" ");
  return { name, properties: Object.fromEntries(pairs.map((pair) => pair.split("=") as [string, string])) };
}

/** /proc gives an address in hex, with the bytes of each word reversed: 127.0.0.1:8080 is 0100007F:1F90. */
function socketIn(line: string): Socket {
  const [address = "", port = ""] = line.split(":");
  return { port: Number.parseInt(port, 16), isLoopback: /^(0{16}FFFF0000)?\w{6}7F$|^0{24}01000000$/.test(address) };
}

export function parseInspection(output: string): Inspection {
  const lines = (word: string): string[] => linesAfter(word, output);
  const parsed = <T>(word: string, schema: z.ZodType<T>): T[] =>
    lines(word).flatMap((line) => schema.safeParse(parseJson(line)).data ?? []);
  const nowMs = Number(lines("now")[0]) * 1000;
  const says = (word: string): boolean => lines(word).length > 0;
  const status = parsed("boot-status", bootStatus)[0]?.v1;
  const memoryKills = lines("memory-kill").flatMap(memoryKillIn);
  const containers = parsed("container", container);
  const withKill = (exit: WorkerExit): WorkerExit => {
    const id = containers.find(({ Name }) => Name === exit.name)?.Id;
    return exit.exitCode !== "0" && killThatEnded(memoryKills, id, exit.atMs)
      ? { ...exit, ranOutOfMemory: true }
      : exit;
  };
  return {
    nowMs,
    bootErrors: parsed("boot-result", bootResult)[0]?.v1.errors ?? null,
    isReadyEarly: says("ready-early"),
    hasBootScript: !says("no-boot-script"),
    ownKeys: lines("own-key"),
    isConfigured: Boolean(status?.["modules-config"]?.finished),
    bootModule: status?.stage ? (lines("boot-module")[0] ?? null) : null,
    runsRuncmd: says("boot-runcmd"),
    hasOpenDoor: says("open-door"),
    isDockerDown: says("docker-down"),
    memoryKills,
    bootLog: lines("boot-log")[0] ?? "",
    freeKibibytes: lines("free-kib").map(Number),
    volume: parsed("volume", volume)[0] ?? null,
    units: lines("unit").map(unitIn),
    containers: containers.map((one) => ({
      ...one,
      uptimeMs: nowMs - Date.parse(one.State.StartedAt),
    })),
    appSockets: lines("app-listens").map(socketIn),
    workerCount: Number(lines("worker-count")[0] ?? 0),
    workerExits: says("docker-answers") ? exitsAmong(parsed("worker-exit", workerEvent)).map(withKill) : null,
  };
}
