import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";
import { noImportCircles } from "./scripts/no-import-circles.js";

/** For each folder of src/, the other folders that it may import. Imports point inward, to contracts/. */
const LAYERS = {
  contracts: [],
  system: ["contracts"],
  checks: ["contracts", "system", "hooks"],
  hooks: ["contracts", "system"],
  state: ["contracts", "system"],
  rollout: ["contracts", "system"],
  commands: ["contracts", "system", "rollout"],
  config: ["contracts", "system", "platforms"],
  platforms: ["contracts", "system", "config"],
  engine: ["contracts", "system", "config"],
  remote: ["contracts", "system", "config"],
  environment: [
    "contracts",
    "system",
    "checks",
    "hooks",
    "state",
    "rollout",
    "commands",
    "config",
    "platforms",
    "engine",
    "remote",
  ],
  cli: ["contracts", "system", "environment"],
};

const PURE = ["contracts", "rollout", "commands"];
const OUTSIDE_WORLD = {
  regex: "^(@pulumi/|@aws-sdk/|undici$|node:(fs|net|http|child_process))",
  message: "Use a contract.",
};

const ROLLOUT_FACE = {
  regex: "^\\.\\./rollout/(?!index\\.js$|model/)",
  message: "A command uses the model, and the rest of the rollout through rollout/index.ts.",
};

const importDirection = Object.entries(LAYERS).map(([layer, allowed]) => {
  const barred = Object.keys(LAYERS).filter((other) => other !== layer && !allowed.includes(other));
  const outward = {
    regex: `^(\\.\\./)+(${barred.join("|")})/`,
    message: "Imports point inward: see docs/architecture.md.",
  };
  const patterns = [outward, PURE.includes(layer) && OUTSIDE_WORLD, layer === "commands" && ROLLOUT_FACE].filter(
    Boolean,
  );
  return { files: [`src/${layer}/**`], rules: { "no-restricted-imports": ["error", { patterns }] } };
});

export default defineConfig(
  { ignores: ["dist", ".tools", "coverage", "**/.cutover", "test/fixtures"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["**/*.ts"], extends: [ts.configs.recommended] },
  {
    files: ["src/**/*.ts", "stacks/**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { cutover: { rules: { "no-import-circles": noImportCircles } } },
    rules: {
      "cutover/no-import-circles": "error",
      "no-console": "error",
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": [
        "error",
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  importDirection,
  {
    files: ["src/rollout/*/decide/**", "src/rollout/model/**"],
    rules: {
      "no-restricted-syntax": [
        "error",
        { selector: ":function[async=true]", message: "The decision and the model are pure." },
      ],
    },
  },
  { files: ["test/**"], languageOptions: { globals: globals.jest } },
);
