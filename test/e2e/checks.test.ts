// What the checks stop, through the built CLI and the real engine.
import { createAuthority } from "../support/certificates.js";
import { FAST } from "../support/config-text.js";
import { matrixTest } from "../support/matrix.js";
import { CHECKS, code, createProject } from "../support/project.js";

const STANDARD = { ...FAST, checks: CHECKS, hooks: undefined };

/** Checks start once the app listens, so that a short deadline cannot end on a refused connection. */
const AFTER_BOOT = {
  afterCreate: code(`async ({ release }) => {
    const { connect } = await import("node:net");
    const listens = () => new Promise((resolve) => {
      const socket = connect(new URL(release.machines[0].url).port, "127.0.0.1", () => resolve(socket.destroy()));
      socket.on("error", () => setTimeout(resolve, 20));
    });
    for (let turn = 0; turn < 3000 && !(await listens()); turn++);
  }`),
};

describe("with v1 live", () => {
  let project;
  let blue;

  beforeAll(async () => {
    project = await createProject();
    await project.expectOutcome("deployed", ["deploy", "v1"]);
    blue = { machines: project.machines(), stacks: project.stacks() };
  });

  /** Deploys a version that must fail, and sees that green is gone and that blue is the very same process. */
  async function failure(version, exitCode, environment = {}) {
    project.configure({ environment: { ...STANDARD, ...environment } });
    const load = project.load();
    const { code, result, stderr } = await project.run(["deploy", version]);
    const traffic = await load.stop();

    expect({ code, stderr }).toMatchObject({ code: exitCode });
    expect(result).toMatchObject({ live: { version: "v1" }, leftovers: [] });
    expect({ machines: project.machines(), stacks: project.stacks() }).toEqual(blue);
    expect(await project.serving()).toBe("v1");
    if (result.outcome === "rejected") expect(traffic).toMatchObject({ failures: [], versions: ["v1"] });
    return { ...result.error, outcome: result.outcome, stderr };
  }

  test("an app that exits at boot is rejected without waiting for the deadline, with its last lines", async () => {
    const { message, diagnostics } = await failure("v2-exits", 3, { healthyDeadline: "1h" });
    expect(message).toContain("exited with code 7");
    expect(diagnostics).toContain("cannot find the database");
  });

  matrixTest("an app that never listens is rejected with the last failure", async () => {
    expect((await failure("v2-silent", 3, { healthyDeadline: "1s" })).message).toMatch(/refused/i);
  });

  test("an app that answers 200 as the old build is rejected, naming both versions", async () => {
    const { message } = await failure("v2-stale", 3, { healthyDeadline: "1s", hooks: AFTER_BOOT });
    expect(message).toMatch(/v1.*v2-stale|v2-stale.*v1/);
  });

  matrixTest("no checks are never a pass, and neither is a function that returns false", async () => {
    project.configure({ environment: { checks: [], versionProof: false } });
    await project.expectOutcome("invalid", ["deploy", "v2"]);
    const checks = [code("function queueIsDrained() { return false; }")];
    expect((await failure("v2", 3, { checks, healthyDeadline: "500ms" })).message).toContain("queueIsDrained");
  });

  matrixTest(
    "while the address still answers as blue there is no success, and it goes back at the deadline",
    async () => {
      const { outcome, message } = await failure("v2-shadowed", 4, { switchDeadline: "2s", maxOutage: "1h" });
      expect([outcome, message]).toEqual(["rolled-back", expect.stringContaining("v1")]);
    },
  );

  matrixTest("a green that is unreachable only through the address is rolled back at maxOutage", async () => {
    const { outcome } = await failure("v2-unreachable", 4, { maxOutage: "1s", switchDeadline: "1h" });
    expect(outcome).toBe("rolled-back");
  });

  test("a green that falls ill during the watch is rolled back", async () => {
    const fallIll = `async ({ via, version }) => {
      if (via === "address" && version === "v2" && ++globalThis.rounds === 5) writeFileSync("faults/v2", "unhealthy");
    }`;
    project.setFault("v2");
    project.configure({ preamble: 'import { writeFileSync } from "node:fs";\nglobalThis.rounds = 0;' });
    // Its visitors' errors would race the checks for the verdict.
    const { message } = await failure("v2", 4, {
      watch: "1h",
      maxErrorRate: false,
      checks: [...CHECKS, code(fallIll)],
    });
    expect(message).toContain("500");
  });

  test("once it is mended, the same version gets a new machine and goes live", async () => {
    project.setFault("v2");
    project.configure({ environment: STANDARD });
    const { live } = await project.expectOutcome("deployed", ["deploy", "v2"]);
    const { runs } = await project.expectOutcome("ok", ["history"]);

    expect(runs.filter(({ release }) => release === live.id)).toHaveLength(1);
    expect([await project.serving(), project.machines().length]).toEqual(["v2", 1]);
  });
});

test("probes connect by IP with the endpoint's host as Host and TLS name, and a wrong certificate fails with the reason", async () => {
  const host = "shop.example.com";
  const authority = createAuthority();
  const serveAs = (name) => {
    const { cert, key } = authority.issue(name);
    return { env: { ONLY_HOST: host, TLS_CERT: cert, TLS_KEY: key } };
  };
  const endpoint = { protocol: "https", host, ca: authority.ca };
  const project = await createProject({ local: serveAs(host), environment: { endpoint } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);

  project.configure({ local: serveAs("other.example.com"), environment: { healthyDeadline: "1s", hooks: AFTER_BOOT } });
  const { error, live } = await project.expectOutcome("rejected", ["deploy", "v2"]);
  expect(error.message).toMatch(/certificate.*other\.example\.com/is);
  expect(live.version).toBe("v1");
});
