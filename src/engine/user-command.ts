// `cutover pulumi`: the user's own arguments, on one of our stacks.
import { resolve } from "node:path";
import { CutoverError, invalid } from "../contracts/errors.js";
import type { OutputListener } from "./protocol.js";
import { assertSdkIsUsable } from "./sdk-version.js";
import { openStack } from "./stack-state.js";
import { repairStack, type Stack } from "./stack.js";

/** These are refused, because the CLI would run whatever is in the config's folder as the stack's program. */
const NEEDS_PROGRAM = /^(up|update|preview|pre|watch|--run-program(=true)?)$/;
const TAKES_STACK = /^(about|cancel|config|console|destroy|down|dn|import|logs|refresh|stack|state)$/;
const TAKES_PATH = /^--(file|out|config-file)$/;

/** The CLI runs in our temporary folder, where a file would be neither found nor kept. */
function withAbsolutePaths(args: string[]): string[] {
  return args.map((arg, index) => {
    const [flag = "", ...value] = arg.split("=");
    if (value.length > 0 && TAKES_PATH.test(flag)) return `${flag}=${resolve(value.join("="))}`;
    return TAKES_PATH.test(args[index - 1] ?? "") ? resolve(arg) : arg;
  });
}

export async function runUserCommand(stack: Stack, args: string[], onOutput: OutputListener): Promise<number> {
  const verb = args.find((arg) => !arg.startsWith("-"));
  const refused = args.find((arg) => (arg === verb || arg.startsWith("-")) && NEEDS_PROGRAM.test(arg));
  if (refused !== undefined) {
    const hint = "Use `cutover plan` and `cutover deploy` for that.";
    throw invalid(
      "needs-program",
      `Pulumi's "${refused}" needs the stack's program, which only cutover can run.`,
      hint,
    );
  }
  const { turn, mayRepair } = stack.workspace;
  if (verb === "import") await assertSdkIsUsable(turn);
  if (mayRepair) await repairStack(stack);
  // A damaged state must not stand in the way of the command that would mend it.
  const state = await openStack(stack).catch(() => undefined);
  if (state === null) throw new CutoverError("stack-not-found", `There is no Pulumi stack ${stack.qualifiedName}.`);
  const ours = ["--non-interactive", ...(TAKES_STACK.test(verb ?? "") ? ["--stack", stack.qualifiedName] : [])];
  // Code for an import would come from a language plugin, which an inline program does not have.
  if (verb === "import") ours.push("--generate-code=false");
  const all = withAbsolutePaths(args).toSpliced(args.includes("--") ? args.indexOf("--") : args.length, 0, ...ours);
  const { exitCode } = await turn.ask(stack.requestFor(verb ?? "", all, { echo: true }), onOutput);
  return exitCode ?? 1;
}
