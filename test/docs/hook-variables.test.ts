import { hookVariables } from "../../src/hooks/command.js";
import { codeIn, tableUnder } from "./pages.js";

test("docs/hooks.md has the real variables", () => {
  const real = hookVariables({ release: { machines: [] }, from: null, to: null, outputs: {} });
  const documented = tableUnder("docs/hooks.md", "Context").flatMap(([, variables]) => codeIn(variables));
  expect(documented.sort()).toEqual(Object.keys(real).sort());
});
