// A thread of the worker. It notices that the parent has gone even while a user's program blocks the main thread.
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { endOrphan } from "../host.js";
import type { WorkerSetup } from "../protocol.js";

const setup = workerData as WorkerSetup;

while (process.ppid === setup.parent) await sleep(200);
await endOrphan(setup);
