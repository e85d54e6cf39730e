// Everything that cutover uses of @pulumi/pulumi beyond its public API. Each part says which promise needs it. The peer
// range allows versions that nobody has tested, so `missingInternals` tries each part before a program runs.
import { createRequire } from "node:module";
import { promisify } from "node:util";
import type * as Grpc from "@grpc/grpc-js";
import * as pulumi from "@pulumi/pulumi";
import type { PulumiFn } from "@pulumi/pulumi/automation/index.js";
import { messageOf } from "../../contracts/errors.js";

/** Loads one of the SDK's files, or the SDK's own copy of a package that it depends on. */
export const requireFromSdk = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi"));

/**
 * Resolves when the engine has answered every call so far. Pulumi deletes whatever a program has not registered by its
 * end, so we must know when no answer can lead to another resource.
 */
export function engineHasAnswered(): Promise<void> {
  return (pulumi.runtime as unknown as { waitForRPCs: () => Promise<void> }).waitForRPCs();
}

/**
 * An Output's value, or undefined if it is unknown, as in a preview. `apply` would never call back for an unknown one. We
 * read a program's outputs ourselves because Pulumi does not report a secret that is nested in an output as secret.
 */
export function valueOf(output: pulumi.Output<unknown>): Promise<unknown> {
  return (output as unknown as { promise: () => Promise<unknown> }).promise();
}

export type ApplyCallback = (value: unknown) => unknown;

interface OutputClass {
  prototype: { apply: (this: unknown, callback: ApplyCallback, ...rest: unknown[]) => unknown };
}

const wrappedClasses = new WeakSet<OutputClass>();

/** A provider's package may bring its own copy of the SDK, and so its own Output class. */
function outputClasses(): OutputClass[] {
  const copies = Object.entries(requireFromSdk.cache)
    .filter(([path]) => path.endsWith("/@pulumi/pulumi/output.js"))
    .map(([, module]) => module?.exports as typeof pulumi);
  return [pulumi, ...copies].map((sdk) => sdk.Output as unknown as OutputClass);
}

/**
 * From now on, each callback that is given to `apply` goes through `wrap`. That is how we tell a resource that is made in
 * an `apply`, which is fine, from one that is made in a forgotten promise, which Pulumi might delete.
 */
export function wrapApplyCallbacks(wrap: (callback: ApplyCallback) => ApplyCallback): void {
  for (const outputClass of outputClasses()) {
    if (wrappedClasses.has(outputClass)) continue;
    wrappedClasses.add(outputClass);
    const { apply } = outputClass.prototype;
    outputClass.prototype.apply = function (callback, ...rest) {
      return apply.call(this, wrap(callback), ...rest);
    };
  }
}

export interface ProgramServer {
  /** What the CLI takes as `--client`. */
  address: string;
  close(): void;
}

/**
 * Starts the server through which the CLI runs an inline program, as `Stack.up` does. served-commands.ts says why a preview
 * and a destroy cannot use the Automation API's own methods.
 */
export async function startProgramServer(program: PulumiFn): Promise<ProgramServer> {
  const grpc = requireFromSdk("@grpc/grpc-js") as typeof Grpc;
  const { LanguageRuntimeService } = requireFromSdk("./proto/language_grpc_pb.js") as {
    LanguageRuntimeService: Grpc.ServiceDefinition;
  };
  const { LanguageServer } = requireFromSdk("./automation/server.js") as {
    LanguageServer: new (program: PulumiFn) => Grpc.UntypedServiceImplementation;
  };
  const language = new LanguageServer(program);
  if (typeof language.run !== "function") throw new Error("LanguageServer cannot run a program.");
  const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
  server.addService(LanguageRuntimeService, language);
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { address: `127.0.0.1:${port}`, close: () => server.forceShutdown() };
}

/** Each test gives true if the internal of that name works. It may also throw. */
const TESTS: Record<string, () => boolean | Promise<boolean>> = {
  "runtime.waitForRPCs": () => engineHasAnswered() instanceof Promise,
  "Output.promise": async () => (await valueOf(pulumi.output("known"))) === "known",
  "Output.prototype.apply": () => {
    const { prototype } = pulumi.Output as unknown as OutputClass;
    return Object.hasOwn(prototype, "apply") && Reflect.get(pulumi.output("known"), "apply") === prototype.apply;
  },
  LanguageServer: async () => {
    (await startProgramServer(() => Promise.resolve())).close();
    return true;
  },
};

/** The names of the internals that do not work in the installed SDK, each with its error if it threw one. */
export async function missingInternals(): Promise<string[]> {
  const missing: string[] = [];
  for (const [name, works] of Object.entries(TESTS)) {
    try {
      if (!(await works())) missing.push(name);
    } catch (error) {
      missing.push(`${name} (${messageOf(error).split("\n")[0] ?? ""})`);
    }
  }
  return missing;
}
