// A `service` on a machine that the user's own Pulumi project makes.
import { filesHolding, writePulumiProject } from "../support/pulumi-project.js";
import { useBed } from "./bed/use-bed.js";
import { buildAt, openShop, workersAreOn } from "./shop.js";

const bed = useBed("digitalocean");

test("a project's machine runs the service behind its own firewall, and a rollback builds it again", async () => {
  const options = { size: undefined, image: undefined, program: { dir: "infra" } };
  const { project, deploy } = await openShop(bed, {}, { options });
  const source = `const { Droplet } = require("@pulumi/digitalocean/droplet.js");
    const { Firewall } = require("@pulumi/digitalocean/firewall.js");
    const { Tag } = require("@pulumi/digitalocean/tag.js");
    const [name, tags] = [cutover.require("name"), cutover.requireObject("tags")];
    const args = { ...${JSON.stringify(bed.cloud.options)}, name, tags, userData: cutover.requireSecret("userData") };
    const vm = new Droplet("web", args, { additionalSecretOutputs: ["userData"] });
    const rule = ({ port, from }) => ({ protocol: "tcp", portRange: String(port), sourceAddresses: from });
    const ofRelease = tags.find((tag) => tag.endsWith(cutover.require("release")));
    new Firewall("web", {
      name,
      tags: [new Tag("release", { name: ofRelease }, { retainOnDelete: true }).name],
      inboundRules: cutover.requireObject("ingress").map(rule),
      outboundRules: ["tcp", "udp"].map((protocol) => ({ protocol, portRange: "1-65535", destinationAddresses: ["0.0.0.0/0"] })),
    });
    exports.id = vm.id;
    exports.host = vm.ipv4Address;`;
  writePulumiProject(project, "infra", source);

  await deploy("v1");
  await project.expectOutcome("unchanged", ["deploy", "v1"]);
  const second = await deploy("v2");
  expect([await buildAt(bed), bed.guests().length]).toEqual(["v2", 1]);
  await workersAreOn(bed, second.live);

  const { live } = await project.expectOutcome("restored", ["rollback", "v1"]);
  await workersAreOn(bed, live);
  expect([await buildAt(bed), await bed.database.overlaps()]).toEqual(["v1", []]);
  // The user data has the machine's first host key.
  expect(filesHolding(project, "multipart/mixed")).toEqual([]);

  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  expect([await bed.cloud.inventory(), project.stacks()]).toEqual([[], []]);
}, 900_000);
