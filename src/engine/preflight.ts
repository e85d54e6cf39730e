import { failureOf, succeeded } from "./failures.js";
import type { Session } from "./session.js";
import { Stack } from "./stack.js";
import { ownWorkspace, throwawayWorkspace } from "./workspace.js";

/** With the backend inside the store and a passphrase, which have both been checked by now, this starts no CLI. */
export async function preflight(session: Session): Promise<void> {
  const { launch, files } = await ownWorkspace(session);
  if (files === null) {
    const reply = await session.ask({ kind: "cli", launch, args: ["whoami", "--non-interactive"], echo: false });
    if (!succeeded(reply)) throw failureOf("reach its backend", reply);
  }
  const { secretsProvider } = session.settings;
  if (secretsProvider?.includes("://")) {
    const trial = new Stack(throwawayWorkspace(session), "preflight");
    const reply = await trial.call(["stack", "init", "--no-select", "--secrets-provider", secretsProvider]);
    if (!succeeded(reply)) throw failureOf("use the secrets provider", reply);
  }
}
