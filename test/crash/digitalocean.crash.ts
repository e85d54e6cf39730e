import { startDigitalOcean } from "../support/digitalocean/start.js";
import { killsOnCloud } from "./clouds.js";

describe("digitalocean", () => killsOnCloud(startDigitalOcean));
