// `npm run test:live -- <digitalocean|ec2> --yes`: the platform contract and the hold, on your own account.
import { randomBytes } from "node:crypto";
import { delimiter, join } from "node:path";
import { findEngine, installDependencies, root, runOrExit } from "../../scripts/set-up.js";

const PLANS = {
  digitalocean: { region: "nyc3", creates: "one reserved IP and two s-1vcpu-1gb droplets" },
  ec2: { region: "us-east-1", creates: "one Elastic IP, and two t3.micro instances with a security group each" },
};

const [platform = "", consent] = process.argv.slice(2);
if (!Object.hasOwn(PLANS, platform)) {
  console.error("Usage: npm run test:live -- <digitalocean|ec2> --yes");
  process.exit(2);
}

const region = process.env.LIVE_REGION || PLANS[platform].region;
const app = `cutover-live-${randomBytes(3).toString("hex")}`;
console.error(
  `Each of its two tests creates ${PLANS[platform].creates} in ${region} (LIVE_REGION), on the account that your`,
);
console.error(
  "credentials name. They serve a test page to the internet, are billed to you, and are removed at the end.",
);
if (consent !== "--yes") {
  console.error("Nothing was created. Add --yes to go on.");
  process.exit(2);
}
console.error(`If this run is killed, remove the machines named ${app}-*, and their address, by hand.`);

installDependencies();
runOrExit("npm", ["run", "--silent", "bundle"]);
findEngine();
const PATH = [process.env.PATH, join(root, ".tools/pulumi/bin")].join(delimiter);
Object.assign(process.env, { PATH, LIVE_PLATFORM: platform, LIVE_REGION: region, LIVE_APP: app });
runOrExit("npm", ["run", "--silent", "jest", "--", "--config", "test/live/jest.config.js", "--runInBand", "--verbose"]);
