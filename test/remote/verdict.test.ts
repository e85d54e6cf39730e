import { verdictOn } from "../../src/remote/verdict.js";
import { captured, withContainer } from "./inspections.js";

const without = (word: string) => (text: string) => text.replace(new RegExp(`^${word} .*\n`, "gm"), "");
const faultOf = (inspection) => verdictOn(inspection).fault?.message;

test.each(["serving", "worker-stopped", "docker-down"])("a machine that is %s has booted, and has no fault", (name) => {
  expect(verdictOn(captured(name))).toEqual({ isBooted: true, doing: null, fault: null });
});

test.each([
  ["boot-failed", "boot-failed", "the boot script failed", undefined],
  ["restarting", "container-failed", "the app exited with code 3, and keeps restarting", "cutover-app"],
  ["worker-crashed", "container-failed", "the worker jobs exited, and keeps restarting", "cutover-worker-jobs"],
  ["other-port", "wrong-port", "the app listens on port 9090, but service.port is 8080", "cutover-app"],
  ["loopback", "wrong-port", expect.stringContaining("port 8080 of its container's loopback"), "cutover-app"],
])("the fault in %s is named, with the log that says more", (name, code, message, container) => {
  const log = container ? { kind: "container", name: container } : { kind: "boot" };

  expect(verdictOn(captured(name)).fault).toMatchObject({ code, message, log });
});

describe("the boot", () => {
  test("until cloud-init has finished, the machine says what it is doing", () => {
    expect(verdictOn(captured("docker-down", without("boot-result")))).toEqual({
      isBooted: false,
      doing: expect.stringMatching(/^still booting: Cloud-init v\. 22/),
      fault: null,
    });
  });

  test("a machine with Docker and no boot script does not wait for cloud-init", () => {
    const early = captured("serving", (text) => text.replace(/^boot-result .*/m, "ready-early yes"));

    expect(verdictOn(early).isBooted).toBe(true);
  });

  test("a failure of another module than the user's script is named by that module", () => {
    expect(faultOf(captured("boot-failed", (text) => text.replace("'scripts-user'", "'apt-configure'")))).toBe(
      "cloud-init failed in apt-configure",
    );
  });

  test("a full disk is blamed for whatever else has failed, whose log is still shown", () => {
    const full = captured("restarting", (text) => text.replace(/^free-kib \d+/m, "free-kib 12"));

    expect(verdictOn(full).fault).toMatchObject({ code: "disk-full", log: { name: "cutover-app" } });
  });

  test("an empty report is neither a boot nor a fault", () => {
    expect(verdictOn(captured("serving", () => ""))).toMatchObject({ isBooted: false, fault: null });
  });
});

describe("what a boot script has set up", () => {
  test.each([
    [
      "NRestarts=0 ExecMainStatus=3 ActiveState=failed SubState=failed",
      "the unit app.service failed, with exit code 3",
    ],
    ["NRestarts=2 ExecMainStatus=3 ActiveState=activating SubState=auto-restart", undefined],
    [
      "NRestarts=3 ExecMainStatus=3 ActiveState=activating SubState=auto-restart",
      "the unit app.service keeps restarting, with exit code 3",
    ],
    ["NRestarts=9 ExecMainStatus=0 ActiveState=active SubState=running", undefined],
  ])("a unit with %s gives: %s", (properties, message) => {
    const inspection = captured("boot-failed", (text) => text.replace(/NRestarts.*/, properties));

    expect(faultOf({ ...inspection, bootErrors: [] })).toBe(message);
  });

  test.each([
    [{ State: { Status: "exited", ExitCode: 0 } }, undefined],
    [{ State: { Status: "exited", ExitCode: 1 } }, "the container mine exited with code 1"],
    [{ RestartCount: 2 }, undefined],
    [{ RestartCount: 3 }, "the container mine exited, and keeps restarting"],
  ])("a container with %j gives: %s", (change, message) => {
    const own = withContainer(captured("serving"), "cutover-proxy", { Name: "mine", Labels: null, ...change });

    expect(faultOf(own)).toBe(message);
  });
});

describe("the app", () => {
  test.each([
    [{ State: { Status: "exited", ExitCode: 0 } }, "the app exited with code 0"],
    [{ State: { Status: "exited", ExitCode: 137, OOMKilled: true } }, "the app ran out of memory"],
    [{ RestartCount: 1 }, "the app exited, and keeps restarting"],
    [{ RestartCount: 1, uptimeMs: 31_000 }, undefined],
  ])("with %j it gives: %s", (change, message) => {
    expect(faultOf(withContainer(captured("serving"), "cutover-app", change))).toBe(message);
  });

  test("one that listens nowhere yet is waited for", () => {
    expect(verdictOn(captured("serving", without("app-listens")))).toMatchObject({
      doing: "the app does not listen on port 8080 yet",
      fault: null,
    });
  });

  test("one on another port is waited for while it is young, or if its image exposes the right port", () => {
    const young = withContainer(captured("other-port"), "cutover-app", { uptimeMs: 2000 });
    const exposed = captured("other-port", (text) => text.replace('"9090/tcp"', '"8080/tcp"'));

    for (const inspection of [young, exposed])
      expect(verdictOn(inspection)).toMatchObject({ doing: expect.stringContaining("port 9090"), fault: null });
  });

  test.each([
    ["::", "00000000000000000000000000000000", undefined],
    ["::1", "00000000000000000000000001000000", "wrong-port"],
    ["::ffff:127.0.0.1", "0000000000000000FFFF00000100007F", "wrong-port"],
  ])("one that listens on %s is judged by whether the proxy can reach that", (_, hex, code) => {
    const inspection = captured("serving", (text) => text.replace("00000000:1F90", `${hex}:1F90`));

    expect(verdictOn(inspection).fault?.code).toBe(code);
  });
});
