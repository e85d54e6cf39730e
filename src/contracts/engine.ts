import type { JsonObject } from "./json.js";

/** Names a program from stacks/ and its arguments, as data that can be sent to the engine's worker. */
export interface ProgramCall {
  /** A key of the table in stacks/index.ts, such as "local/release". */
  program: string;
  args: JsonObject;
  /** Stack config, for a program that uses default providers. A project's own config overrides it. */
  config?: JsonObject | undefined;
  /**
   * Texts that are encrypted like secrets, but not masked. A boot script is one, because its lines may turn up in any
   * output.
   */
  confidential?: string[] | undefined;
  /**
   * Set if an existing Pulumi project runs instead of the program. This may call the user's code, so only the engine
   * calls it.
   */
  project?: (() => Promise<ProjectRun>) | undefined;
}

export interface ProjectPlace {
  /** The project's key in the config, which messages use to name it. */
  key: string;
  /** The project's folder, relative to the config file's folder. */
  dir: string;
}

export interface ProjectRun extends ProjectPlace {
  /** The stack's config. A key with no namespace belongs to the project. */
  config: JsonObject;
  mayBeEmpty?: boolean;
  /** Turns the project's exports into the stack's outputs. Throws if one is missing. */
  outputsFrom: (exports: JsonObject) => JsonObject;
}

/** The context that an inline program would get in place of the project. */
export type ProjectContext = JsonObject & { environment: string };

/** `{ dir }` in the config, after loading. */
export interface ExistingProject extends Pick<ProjectPlace, "dir"> {
  /** Works out how to run the project. Throws an "invalid" error if the user's settings are wrong. */
  run: (key: string, context: ProjectContext) => Promise<ProjectRun>;
  /** Returns the exports, adding each under the name that the config's `outputs` gives it. */
  withAliases: (exports: JsonObject) => JsonObject;
}

export interface StackOutputs {
  /** The outputs, decrypted. Every secret string among them has been registered for masking. */
  values: JsonObject;
  hasSecrets: boolean;
  /** After a project's `up`: the resources for which it left a secret unencrypted in the state. */
  exposing?: string[];
}

export interface ResourceChange {
  operation: "create" | "update" | "replace" | "delete";
  type: string;
  name: string;
}

/** What a destroy of a stack would delete. */
export interface StackContents {
  /**
   * The ids of its custom resources, including those that await deletion. Providers, read and retained resources are
   * left out.
   */
  ids: string[];
  /** Every string that is not secret among those resources' outputs and the stack's own. */
  texts: string[];
}

/** Encrypts ("wraps") and decrypts a key with Pulumi's secrets provider. A wrapped key is safe to store. */
export interface KeyWrapper {
  wrapKey(key: string, signal: AbortSignal): Promise<string>;
  unwrapKey(wrapped: string, signal: AbortSignal): Promise<string>;
}

export interface Operation {
  timeoutMs: number;
  /** When aborted, the engine is ended within five seconds and the call rejects with the signal's reason. */
  signal: AbortSignal;
  /** How many resources an `up` or a destroy works on at once. Default: Pulumi's, which is four for each core. */
  parallel?: number | undefined;
}

export interface UpOptions extends Operation {
  /** The stack cannot exist yet, so the engine need not look for it. */
  fresh?: boolean;
  refresh?: boolean;
  /** Throw "would-delete", before anything is changed, if a resource would be deleted or replaced. */
  refuseDeletes?: boolean;
}

export interface DestroyOptions extends Operation {
  unprotect?: boolean;
}

export interface StackReference {
  /** "org/project/stack" */
  ref: string;
  backend?: string | undefined;
  passphrase?: string | undefined;
}

/**
 * Runs Pulumi for one environment. Stacks are given by their short names. Failures are CutoverErrors with a short,
 * masked message. After `claim`, each operation first repairs whatever a kill left in its stack.
 */
export interface Engine {
  /** Starts the worker in the background, so that the first operation need not wait for it. */
  warm(): void;
  /**
   * Call on taking the lease. Ends the engine and plugin processes that owners with a lower `fence` left on this host,
   * and starts no process itself.
   */
  claim(fence: number): Promise<void>;
  /**
   * Finds or installs the CLI, and makes sure that its version and the SDK's will do. Unless `onlyVersions`, it also tries the
   * SDK, the backend and the secrets provider, which starts the worker.
   */
  preflight(signal: AbortSignal, options?: { onlyVersions: boolean }): Promise<void>;
  /** Throws "invalid" unless the folder holds a Pulumi project. Starts no process. */
  checkProject(project: ProjectPlace): Promise<void>;
  /** Creates the stack if need be. */
  up(stack: string, call: ProgramCall, options: UpOptions): Promise<StackOutputs>;
  /** Changes nothing and needs no lease. With a null stack, previews from nothing, without touching the backend. */
  preview(stack: string | null, call: ProgramCall, options: Operation): Promise<ResourceChange[]>;
  /** Deletes the resources and then the stack. Succeeds if either is already gone. */
  destroy(stack: string, options: DestroyOptions): Promise<void>;
  /**
   * The result is empty if there is no such stack. If the backend is inside the store, this needs neither Pulumi nor
   * the passphrase.
   */
  contents(stack: string, options: Operation): Promise<StackContents>;
  outputs(stack: string, options: Operation): Promise<StackOutputs>;
  reference(reference: StackReference, options: Operation): Promise<StackOutputs>;
  /** Runs the CLI on a stack and returns its exit code. `onOutput` gets masked text. */
  command(
    stack: string,
    args: string[],
    options: { signal: AbortSignal; onOutput: (text: string, stream: "stdout" | "stderr") => void },
  ): Promise<number>;
  /** Ends the worker and removes its temporary files. */
  close(): Promise<void>;
}
