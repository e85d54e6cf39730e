// Asking a release's machines what would be lost with them.
import { codeOf } from "../../contracts/errors.js";
import type { Holdings } from "../../contracts/remote.js";
import type { Inside, Observation } from "../decision/view.js";
import { dataAmong, dataOnMachine, scratchLine } from "../model/data.js";
import { label } from "../model/queries.js";
import { hasService, type ServiceRelease } from "../model/service.js";
import type { Release } from "../model/state.js";
import { BRIEFLY, learnSecrets, MACHINE_GONE, onEach, reach } from "../reach.js";
import type { StepContext } from "../session.js";
import type { Reader } from "../world.js";

type Answer = Holdings | "gone" | "off" | "silent";

function answerFor(error: unknown): Answer {
  return codeOf(error) === MACHINE_GONE ? "gone" : codeOf(error) === "machine-died" ? "off" : "silent";
}

/** A fleet's machines are alike, so those that answer speak for any that are off. What was found earlier stands until all do. */
async function ask(reader: Reader, release: ServiceRelease): Promise<Inside & { data: string[] }> {
  const { remote, config } = reader.world;
  await learnSecrets(reader, release).catch(() => undefined);
  const answers = await onEach(release, (machine) =>
    reach<Answer>(reader, release, machine, BRIEFLY, (host, signal) => remote.holdings(host, signal)).catch(answerFor),
  );
  reader.signal.throwIfAborted();
  const holdings = answers.filter((answer) => typeof answer !== "string");
  const wasAnswered = !answers.includes("silent") && (holdings.length > 0 || !answers.includes("off"));
  const isWhole = wasAnswered && !answers.includes("off");
  const isOff = answers.every((answer) => answer === "off" || answer === "gone");
  const earlier = { volumes: [], databases: isWhole ? [] : (release.service.data ?? []) };
  const commands = holdings.reduce((sum, one) => sum + one.commands, 0);
  return { wasAnswered, isOff, commands, data: dataAmong([...holdings, earlier], config.service?.scratch) };
}

function refuse(live: Release, data: string[]): void {
  if (data.length === 0) return;
  const message = `${label(live)} keeps data on its machine, at ${data.join(", ")}. A new release would start without it.`;
  throw dataOnMachine(message, data, "invalid");
}

/** Throws "data-on-machine". A machine that does not answer may be why a deploy is wanted, and is asked again before it goes. */
export async function assertNoData(reader: Reader, live: Release | undefined): Promise<void> {
  if (hasService(live) && reader.world.config.service) refuse(live, (await ask(reader, live)).data);
}

async function askAndRecord(context: StepContext, release: ServiceRelease): ReturnType<typeof ask> {
  const found = await ask(context, release);
  const { wasAnswered, commands, data } = found;
  const isCleared = release.role === "condemned" && wasAnswered && data.length + commands === 0;
  const { data: known, isCleared: wasCleared = false } = release.service;
  const isNews = data.join() !== known?.join() || isCleared !== wasCleared;
  if (isNews && (wasAnswered || data.length > 0))
    await context.session.record({ type: "service-changed", release: release.id, changes: { data, isCleared } });
  return found;
}

export function guardData(context: StepContext, live: ServiceRelease): Promise<Observation> {
  return context.session.step("look-for-data", `Look for data on ${label(live)}`, async () => {
    const { data, wasAnswered } = await askAndRecord(context, live);
    refuse(live, data);
    return [{ kind: "data-guarded" }, wasAnswered ? null : "it did not answer, and is asked again before it goes"];
  });
}

export async function lookInside(context: StepContext, release: ServiceRelease): Promise<Observation> {
  const { emit } = context.world;
  const { data, ...inside } = await askAndRecord(context, release);
  if (release.role === "standby" && data.length > 0) {
    const message = `${label(release)} has made data during the deploy, at ${data.join(", ")}, and the live release does not have it. Its machine is kept.`;
    emit({ type: "warning", message });
  }
  if (release.role === "live" && data.length > 0) {
    const message = `${label(release)} keeps data on its machine, at ${data.join(", ")}, so the next deploy will be refused. Keep the data elsewhere or, if it may be lost, add ${scratchLine(data)} to \`service\`.`;
    emit({ type: "warning", message });
  }
  return { kind: "looked-inside", release: release.id, ...inside };
}
