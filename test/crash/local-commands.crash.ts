import type { Job } from "./drill.js";
import { DESTROY, oneOf, useDrill } from "./series.js";
import { localSite } from "./sites.js";

describe("local", () => {
  const drill = useDrill(localSite);

  async function stage() {
    const roles = { live: drill().roles.live, staged: drill().newVersion() };
    await drill().perform({ kind: "deploy", args: ["deploy", roles.staged, "--no-promote"], outcome: "staged", roles });
    return roles;
  }

  async function promote(): Promise<Job> {
    const roles = { live: (await stage()).staged };
    return { kind: "promote", args: ["promote"], outcome: "deployed", repeated: "unchanged", roles };
  }

  async function abort(): Promise<Job> {
    const roles = { live: (await stage()).live };
    // Condemning is final. After it nothing is staged, and a second abort only finishes the clean-up.
    return { kind: "abort", args: ["abort"], outcome: "aborted", repeated: "unchanged", doneAt: "condemned", roles };
  }

  async function rollback(): Promise<Job> {
    const roles = { live: drill().roles.live };
    drill().site.configure({ keepBlue: "1h" });
    await drill().perform(drill().good());
    drill().site.configure({ keepBlue: "0s" });
    return { kind: "rollback", args: ["rollback"], outcome: "restored", repeated: "unchanged", roles };
  }

  async function prune(): Promise<Job> {
    const failing = drill().sick();
    await drill().perform({ ...failing, args: [...failing.args, "--keep-failed"] });
    return { kind: "prune", args: ["prune"], outcome: "ok", roles: failing.roles };
  }

  async function destroy(): Promise<Job> {
    if (!drill().roles.live) await drill().perform(drill().good());
    return DESTROY;
  }

  test("promote is killed", () => drill().afterEachRecord(promote, oneOf("started", "move-sent", "proven")));

  test("rollback is killed", () => drill().afterEachRecord(rollback, oneOf("started", "move-sent", "proven")));

  test("abort is killed", async () => {
    await drill().afterEachRecord(abort, oneOf("condemned"));
    await drill().insideOperation(abort, "destroy");
  });

  test("prune is killed", async () => {
    await drill().afterEachRecord(prune, oneOf("stack-removed"));
    await drill().insideOperation(prune, "destroy");
  });

  test("destroy is killed", () => drill().afterEachRecord(destroy, oneOf("stack-removing", "address-removed")));
});
