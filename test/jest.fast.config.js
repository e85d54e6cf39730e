import standard from "../jest.config.js";
import { ENGINE_SUITES, LONG_SUITES } from "./support/suites.js";

export default { ...standard, rootDir: "..", testPathIgnorePatterns: [...ENGINE_SUITES, ...LONG_SUITES] };
