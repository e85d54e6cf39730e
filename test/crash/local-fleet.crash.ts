import { describeWithHaproxy } from "../support/tools.js";
import type { Job } from "./drill.js";
import { afterRecord, afterRecords, when, type Trigger } from "./kill.js";
import { oneOf, useDrill } from "./series.js";
import { localSite } from "./sites.js";

const steps = [25, 50].map((weight) => ({ weight, for: "600ms" }));

const later =
  (trigger: Trigger, ms: number): Trigger =>
  (fire) => {
    let dueAt = Infinity;
    const stops = [
      trigger(() => (dueAt = Math.min(dueAt, performance.now() + ms))),
      when(() => performance.now() >= dueAt)(fire),
    ];
    return () => stops.forEach((stop) => stop());
  };

describeWithHaproxy("three machines behind HAProxy", () => {
  const drill = useDrill(() =>
    localSite({ steps, whenInconclusive: "continue", drain: "300ms" }, { count: 3, balancer: true }),
  );

  function thenAnother(): Job {
    const { args } = drill().good();
    const next = drill().good();
    return { ...next, kind: "deploy, then another", args, sequel: next.args, repeated: "deployed" };
  }

  test("a deploy is killed after each record of its steps", () =>
    drill().afterEachRecord(
      drill().good,
      oneOf("switch-begun", "share-wanted", "move-sent", "moved", "judged", "proven"),
    ));

  test("a deploy is killed in its steps, and another version follows", async () => {
    const { project } = drill().site;
    const types = await drill().perform(drill().good());
    for (const [index, type] of types.entries())
      if (["moved", "judged"].includes(type))
        await drill().strike(thenAnother(), `after ${type}`, afterRecords(project, index + 1));
  });

  test("a deploy is killed in the middle of a step, and of a drain with a long request in it", async () => {
    const { project } = drill().site;
    const long = project.load({ clients: 0, slowClients: 2, slowMs: 4000, keepAlive: true, limitMs: 1_200_000 });
    for (const next of [drill().good, thenAnother]) {
      await drill().strike(next(), "in a step", later(afterRecord(project, "moved"), 300));
      await drill().strike(next(), "in a drain", later(afterRecord(project, "proven"), 500));
    }
    expect((await long.stop()).failures).toEqual([]);
  });

  test("a deploy that goes back is killed as it moves", () =>
    drill().afterEachRecord(drill().regressing, (type, earlier) => type === "move-sent" && earlier.includes("failed")));
});
