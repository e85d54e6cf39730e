import { verdictOn } from "../../src/remote/verdict.js";
import { captured, withContainer } from "./inspections.js";

const without = (word: string) => (text: string) => text.replace(new RegExp(`^${word} .*\n`, "gm"), "");
const aged = (inspection) => withContainer(inspection, "cutover-app", { uptimeMs: 25_000 });
const faultOf = (inspection) => verdictOn(inspection).fault?.message;

test.each(["serving", "worker-stopped", "docker-down"])("a machine that is %s has booted, and has no fault", (name) => {
  expect(verdictOn(captured(name))).toEqual({
    isBooted: true,
    waitsForVendor: false,
    doing: null,
    fault: null,
    suspicion: null,
  });
});

test.each([
  ["boot-failed", "boot-failed", "the boot script failed", undefined],
  ["restarting", "container-failed", "the app exited with code 3, and keeps restarting", "cutover-app"],
  ["worker-crashed", "container-failed", "the worker jobs exited, and keeps restarting", "cutover-worker-jobs"],
  ["loopback", "wrong-port", expect.stringContaining("port 8080 of its container's loopback"), "cutover-app"],
])("the fault in %s is named, with the log that says more", (name, code, message, container) => {
  const log = container ? { kind: "container", name: container } : { kind: "boot" };

  expect(verdictOn(aged(captured(name))).fault).toMatchObject({ code, message, log });
});

test("a volume that takes no writes is a fault, though the app runs", () => {
  const inspection = captured("serving", (text) => `volume {"state": "read-only"}\n${text}`);

  expect(verdictOn(inspection).fault).toMatchObject({
    code: "volume-failed",
    message: expect.stringContaining("read-only"),
    isOutside: true,
  });
});

describe("the boot", () => {
  test("until cloud-init has finished, the machine says what it is doing", () => {
    expect(verdictOn(captured("docker-down", without("boot-result")))).toMatchObject({
      isBooted: false,
      doing: expect.stringMatching(/^still booting: Cloud-init v\. 22/),
      fault: null,
    });
  });

  test("a machine with Docker and no boot script does not wait for cloud-init", () => {
    const early = captured("serving", (text) => text.replace(/^boot-result .*/m, "ready-early yes"));

    expect(verdictOn(early).isBooted).toBe(true);
  });

  const runparts = (module: string, names: string) =>
    `('${module}', RuntimeError('Runparts: 1 failures (${names}) in 3 attempted commands'))`;
  const APT = "('package-update-upgrade-install', ProcessExecutionError('apt-get'))";

  test.each([
    [runparts("scripts-vendor", "install-agent"), [], undefined],
    [runparts("scripts_vendor", "install-agent"), ["runcmd"], undefined],
    [runparts("scripts_per_boot", "001_onboot"), [], undefined],
    [runparts("scripts_per_boot", "mine"), ["scripts_per_boot"], "cloud-init failed in scripts_per_boot"],
    [runparts("scripts_user", "runcmd"), [], undefined],
    [runparts("scripts_user", "runcmd"), ["runcmd"], "the boot script failed"],
    [runparts("scripts_user", "part-001,runcmd"), [], "the boot script failed"],
    ["('scripts-user', RuntimeError('Runparts: 1 failures in 1 attempted commands'))", [], "the boot script failed"],
    [APT, ["runcmd"], undefined],
    [APT, ["packages"], "cloud-init failed in package-update-upgrade-install"],
  ])("%s counts only if it is the user's, whose keys are %j", (error, ownKeys, message) => {
    const inspection = { ...captured("serving"), bootErrors: [runparts("scripts-vendor", "agent"), error], ownKeys };

    expect([faultOf(inspection), faultOf({ ...inspection, hasBootScript: false })]).toEqual([message, undefined]);
  });

  test.each([
    ["scripts_vendor", "", true],
    ["scripts_user", "", false],
    ["scripts_user", "boot-runcmd yes", true],
    ["scripts_user", "boot-runcmd yes\nown-key runcmd", false],
    ["package_update_upgrade_install", "", true],
    ["package_update_upgrade_install", "own-key packages", false],
  ])("while %s runs with %j, waiting for the vendor is %s", (module, more, waitsForVendor) => {
    const status = '{"v1": {"stage": "modules-final", "modules-config": {"finished": 4.2}}}';
    const lines = `boot-status ${status}\nboot-module ${module}\n${more}`;
    const booting = captured("docker-down", (text) => text.replace(/^boot-result .*/m, lines));

    expect(verdictOn(booting)).toMatchObject({ isBooted: false, waitsForVendor });
    expect(verdictOn({ ...booting, hasBootScript: false })).toMatchObject({ isBooted: true, waitsForVendor: false });
  });

  test.each([
    ["cloud-init breaks off", { bootErrors: ["[Errno 5] Input/output error"] }, "boot-failed"],
    ["a door stays open", { hasOpenDoor: true }, "boot-failed"],
    ["Docker is down", { isDockerDown: true }, "docker-failed"],
    ["the disk is full", { freeKibibytes: [12] }, "disk-full"],
  ])("the machine is at fault if %s", (_, change, code) => {
    expect(verdictOn({ ...captured("serving"), ...change }).fault).toMatchObject({ code, isOutside: true });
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

  test("is only suspected while the script runs, which may yet mend it", () => {
    const State = { Status: "exited", ExitCode: 1 };
    const container = withContainer(captured("serving"), "cutover-proxy", { Name: "mine", Labels: null, State });
    const unit = { ...captured("serving"), units: [{ name: "app.service", properties: { ActiveState: "failed" } }] };

    expect([container, unit].map((one) => verdictOn({ ...one, bootErrors: null }))).toMatchObject([
      { fault: null, suspicion: { code: "container-failed" } },
      { fault: null, suspicion: { code: "unit-failed" } },
    ]);
  });
});

describe("the app", () => {
  test.each([
    [{ State: { Status: "exited", ExitCode: 0 } }, "the app exited with code 0"],
    [{ State: { Status: "exited", ExitCode: 137, OOMKilled: true } }, "the app ran out of memory and was killed"],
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

  test("one on another port is only suspected, however long it has run", () => {
    const message = "the app listens on port 9090, but service.port is 8080";

    expect(verdictOn(withContainer(captured("other-port"), "cutover-app", { uptimeMs: 3_600_000 }))).toMatchObject({
      ...{ doing: message, fault: null },
      suspicion: { code: "wrong-port", message },
    });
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

describe("a kill for memory", () => {
  const ID = "ab".repeat(32);
  /** The app's last run ended `agoS` ago, when the kernel wrote this line. */
  function killed(constraint: string, agoS: number, change = {}, id = ID) {
    const atS = captured("serving").nowMs / 1000 - agoS;
    const scope = `/system.slice/docker-${id}.scope`;
    const line = `memory-kill ${atS}.1 shop kernel: oom-kill:constraint=${constraint},nodemask=(null),cpuset=/,mems_allowed=0,global_oom,task_memcg=${scope},task=node,pid=812,uid=0\n`;
    const State = { FinishedAt: new Date(atS * 1000).toISOString() };
    const app = { Id: ID, RestartCount: 1, uptimeMs: agoS * 1000, State, ...change };
    return verdictOn(
      withContainer(
        captured("serving", (text) => line + text),
        "cutover-app",
        app,
      ),
    );
  }

  test.each([
    ["CONSTRAINT_MEMCG", "at its own limit", "service.memory"],
    ["CONSTRAINT_NONE", "because the machine had none left", "more memory"],
  ])("with %s is named, although the app runs again and Docker has forgotten it", (constraint, why, advice) => {
    expect(killed(constraint, 2).fault).toMatchObject({
      message: expect.stringMatching(`^the app ran out of memory and was killed,? ${why}, and keeps restarting`),
      hint: expect.stringContaining(advice),
      isOutside: false,
    });
  });

  test("is mentioned for an hour", () => {
    expect(killed("CONSTRAINT_MEMCG", 600)).toMatchObject({
      fault: null,
      suspicion: { message: "the app ran out of memory and was killed at its own limit (10m ago)" },
    });
    expect(killed("CONSTRAINT_MEMCG", 4000)).toMatchObject({ fault: null, suspicion: null });
  });

  test("of one of the app's processes is mentioned, and fails nothing", () => {
    expect(killed("CONSTRAINT_MEMCG", 2, { RestartCount: 0, State: {} })).toMatchObject({
      fault: null,
      suspicion: { message: expect.stringContaining("the app had a process that ran out of memory") },
    });
  });

  test("of another container is not the app's", () => {
    expect(killed("CONSTRAINT_NONE", 2, {}, "cd".repeat(32)).fault.message).toBe(
      "the app exited, and keeps restarting",
    );
  });

  test("is known from Docker's events, where the kernel's log cannot be read", () => {
    const workerExits = [{ name: "cutover-app", exitCode: "137", atMs: 0, ranOutOfMemory: true }];

    expect(faultOf({ ...captured("restarting"), workerExits })).toMatch(/^the app ran out of memory/);
  });
});
