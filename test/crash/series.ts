// The kills that every platform gets.
import { Drill, type Job } from "./drill.js";
import type { Site } from "./sites.js";

export const DESTROY: Job = { kind: "destroy", args: ["destroy", "--yes"], outcome: "destroyed", roles: {} };

export const oneOf =
  (...types: string[]) =>
  (type: string) =>
    types.includes(type);

/** One environment for the tests of a `describe`, with a live release at the start of each. */
export function useDrill(open: () => Promise<Site>): () => Drill {
  let drill: Drill;
  beforeAll(async () => void (drill = new Drill(await open())));
  beforeEach(async () => {
    if (!drill.roles.live) await drill.perform(drill.good());
  });
  return () => drill;
}

export function killsInsidePulumi(current: () => Drill, times: number): void {
  test.each(["create", "destroy"] as const)("a deploy is killed inside Pulumi's %s", async (operation) => {
    const drill = current();
    for (let count = 0; count < times; count++) await drill.insideOperation(drill.good, operation);
  });

  test("a destroy, and the first deploy after it, are killed inside Pulumi's work on the address", async () => {
    const drill = current();
    await drill.insideOperation(async () => {
      if (!drill.roles.live) await drill.perform(drill.good());
      return DESTROY;
    }, "address removal");
    await drill.insideOperation(async () => {
      if (drill.roles.live) await drill.perform(DESTROY);
      return { ...drill.good(), kind: "first deploy" };
    }, "address");
  });
}

/** The records around a call to the platform. What follows the others is the same everywhere. */
export function killsAroundCalls(current: () => Drill): void {
  test("a deploy is killed after the records around its calls to the platform", () =>
    current().afterEachRecord(current().good, oneOf("stack-created", "move-sent", "moved", "stack-removed")));

  test("a deploy of a green that fails its checks is killed inside Pulumi", async () => {
    await current().insideOperation(current().sick, "create");
    await current().insideOperation(current().sick, "destroy");
  });

  test("a deploy of a green that fails under traffic is killed as it moves the address back", () =>
    current().afterEachRecord(
      current().regressing,
      (type, earlier) => type === "move-sent" && earlier.includes("failed"),
    ));
}
