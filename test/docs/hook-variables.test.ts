import { hookVariables } from "../../src/hooks/variables.js";
import { codeIn, tableUnder } from "./pages.js";

test("docs/run-hooks.md has the real variables", () => {
  const real = hookVariables({ release: { machines: [] }, from: null, to: null, outputs: {} });
  const documented = tableUnder("docs/run-hooks.md", "What a hook is told").flatMap(([, variables]) =>
    codeIn(variables),
  );
  expect(documented.sort()).toEqual(Object.keys(real).sort());
});
