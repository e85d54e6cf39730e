import { installTool } from "../../scripts/tools.js";

/** Jest's global set-up. A server that cannot be installed is reported by the suite that needs it. */
export default function installTools() {
  for (const tool of ["moto", "minio", "actionlint"]) installTool(tool);
}
