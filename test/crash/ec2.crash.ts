import { startEc2 } from "../support/ec2/start.js";
import { describeWith } from "../support/tools.js";
import { killsOnCloud } from "./clouds.js";

describeWith("moto", "ec2", () => killsOnCloud(startEc2));
