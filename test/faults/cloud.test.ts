import { describeDigitalOcean } from "../support/clouds/each-cloud.js";
import { IS_FULL_MATRIX } from "../support/matrix.js";
import { PAGES } from "../support/pages.js";
import { expectExit, HOLDER, MOVE, useSite } from "./site.js";

const UNAVAILABLE = { status: 503, body: JSON.stringify({ id: "service_unavailable", message: "Try again later." }) };

describeDigitalOcean("going back while the cloud fails", () => {
  const test = useSite();

  test("lookups of droplets that hang do not prolong the outage", async (site) => {
    const { blue, run, backInTime } = await site.failInWatch(() => site.api.inject(/^GET \/v2\/droplets\/\d+/, "hang"));
    await backInTime().finally(site.api.heal);
    await expectExit(run, 4);
    await site.expectSettledOn(blue);
    expect(site.ids()).toEqual([blue.id]);
  });

  for (const [call, pattern] of Object.entries({ "the move back": MOVE, "a read of the holder": HOLDER })) {
    (pattern === MOVE ? test : test.matrix)(
      `a proxy's 403 page for ${call} is not the cloud's final word`,
      async (site) => {
        let page;
        const { blue, run, backInTime } = await site.failInWatch(
          () => (page = site.api.inject(pattern, PAGES.forbidden, 1)),
        );
        await backInTime();
        await expectExit(run, 4);
        await site.expectSettledOn(blue);
        expect([page.hits, site.ids()]).toEqual([1, [blue.id]]);
      },
    );
  }

  // test/rollout/bad-day.test.ts has each of the four.
  for (const command of IS_FULL_MATRIX ? ["resume", "abort", "rollback", "canary --rollback"] : ["canary --rollback"]) {
    test(`when the cloud itself refuses the move back, the run stays open, and \`${command}\` finishes it`, async (site) => {
      const { cloud, project } = site;
      const { blue, green, run } = await site.failInWatch(() => cloud.inject("move", "forbidden", Infinity));
      expect(await expectExit(run, 6)).toMatchObject({
        live: { version: blue.version },
        serving: { version: green.version },
      });
      expect((await project.run(["status"])).result.interrupted).toMatchObject({ version: green.version });
      expect(site.ids()).toEqual([blue.id, green.id]);

      cloud.resetFaults();
      const { result } = await project.run(command.split(" "));

      expect(result).toMatchObject({ outcome: expect.stringMatching(/^(rolled-back|aborted|restored)$/) });
      await site.expectSettledOn(blue);
      expect(site.ids()).toEqual([blue.id]);
    });
  }

  test.matrix("a healthy standby that cannot be looked up is restored by one switch", async (site) => {
    const { cloud, project } = site;
    const standby = site.holder();
    site.configure({ environment: { keepBlue: "1h" } });
    await site.deploy();
    cloud.resetFaults();
    site.api.inject(/^\w+ \/v2\/droplets/, UNAVAILABLE);

    await project.expectOutcome("restored", ["rollback"]);

    await site.expectServing(standby);
    expect(cloud.calls("move")).toHaveLength(1);
    site.api.heal();
    await project.expectOutcome("ok", ["prune"]);
    expect(site.ids()).toEqual([standby.id]);
  });
});
