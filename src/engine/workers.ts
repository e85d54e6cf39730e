// Keeps one worker at hand, and replaces it when it can no longer be trusted.
import { systemClock } from "../system/clock.js";
import { inheritedVariables } from "./variables.js";
import { MARKER, markerValue } from "./marker.js";
import { createScratch, removeScratch } from "./scratch.js";
import type { EngineSettings } from "./settings.js";
import { WorkerProcess } from "./worker-process.js";

export class Workers {
  /** Null until the lease is claimed. */
  fence: number | null = null;
  private worker: WorkerProcess | null = null;
  private folder: string | null = null;

  constructor(private readonly settings: EngineSettings) {}

  get scratch(): string {
    return (this.folder ??= createScratch(this.settings.plugins));
  }

  /** A worker may be older than the claim, so each CLI gets the marker anew. */
  marker(workerId: string): Record<string, string> {
    return { [MARKER]: markerValue(this.settings.scope, this.fence, workerId) };
  }

  current(): WorkerProcess {
    if (this.worker?.usable) return this.worker;
    const { configFile, environment, onOutput } = this.settings;
    const id = systemClock.randomId(12);
    const setup = { id, parent: process.pid, scratch: this.scratch, configFile, environment };
    this.worker = new WorkerProcess(setup, { ...inheritedVariables(), ...this.marker(id) }, (text) => {
      for (const line of text.split("\n")) if (line.trim() !== "") onOutput(line.trimEnd());
    });
    return this.worker;
  }

  async endCurrent(): Promise<void> {
    await this.worker?.end();
  }

  async close(): Promise<void> {
    await this.endCurrent();
    if (this.folder !== null) removeScratch(this.folder);
    this.folder = null;
  }
}
