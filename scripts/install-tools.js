// Installs every tool from conda-forge. `.ci/run` starts with this, so that two steps that run at once never install the same one.
import { installTool, TOOLS } from "./tools.js";

for (const tool of TOOLS) installTool(tool);
