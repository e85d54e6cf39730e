import { describeTutorial } from "./follow.js";

describeTutorial("a git URL", 20);
