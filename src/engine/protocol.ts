// What the engine and its worker tell each other. It goes over IPC, because much of it is secret.
import type { ErrorCode } from "../contracts/error-codes.js";
import type { ProgramCall, StackOutputs } from "../contracts/engine.js";

/** The worker's one argument, as JSON. Unlike the messages, it holds no secret. */
export interface WorkerSetup {
  id: string;
  parent: number;
  scratch: string;
  configFile: string;
  environment: string;
}

/** How to start the Pulumi CLI. */
export interface Launch {
  command: string;
  cwd: string;
  env: Record<string, string>;
}

export interface ProgramRun {
  launch: Launch;
  /** Set for a CLI that is not on PATH, but at bin/pulumi under this folder. */
  cliRoot: string | undefined;
  stack: string;
  call: ProgramCall;
  preview: boolean;
  refresh: boolean;
  parallel?: number | undefined;
}

export interface CliCall {
  launch: Launch;
  args: string[];
  /** The streams that are sent to the parent as they come. The reply always holds both. */
  echo: Stream[];
  /** Standard input. A secret goes here, because other users can read a command line. */
  input?: string | undefined;
}

export type Request =
  | ({ kind: "cli" } & CliCall)
  | ({ kind: "cli-without-language-host" } & CliCall)
  | ({ kind: "program" } & ProgramRun)
  /** Its reply has a `failure` if the SDK does not load, or lacks an internal that we use. */
  | { kind: "try-sdk" }
  | { kind: "install"; root: string; version: string };

/** A message to the worker that gets no reply. */
export type Notice = { kind: "load"; program: string | null } | { kind: "interrupt" };

export interface ProgramFailure {
  code: ErrorCode;
  message: string;
  hint: string | null;
}

/** The failures of the CLI that the engine can repair or explain. */
export type CliFault =
  | "locked"
  | "damaged-file"
  | "no-such-stack"
  | "stack-exists"
  | "wrong-passphrase"
  | "disk-full"
  | "upload-refused"
  /** A guess from a provider's words. Only a refresh can tell whether a resource is really gone. */
  | "resource-missing";

export interface Reply {
  /** Null if the CLI was killed. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
  /** Set if the CLI failed in a way that we know. */
  fault?: CliFault | undefined;
  outputs?: StackOutputs | undefined;
  /** Set if the program failed, or the worker itself. */
  failure?: ProgramFailure | undefined;
  /** Something may still be running in the worker, so it must not be used again. */
  replaceWorker?: boolean;
}

export type Stream = "stdout" | "stderr";

export type OutputListener = (text: string, stream: Stream) => void;

export type WorkerMessage = { kind: "output"; text: string; stream: Stream } | { kind: "reply"; reply: Reply };

/** Each message carries the secrets that its sender has learnt since the last one, so that the receiver can mask its text. */
export interface Envelope<Message> {
  message: Message;
  secrets: string[];
}
