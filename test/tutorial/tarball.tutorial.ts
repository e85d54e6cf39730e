import { describeTutorial } from "./follow.js";

describeTutorial("the tarball", 24);
