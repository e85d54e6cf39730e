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
  cliVersion: string;
  stack: string;
  call: ProgramCall;
  preview: boolean;
  refresh: boolean;
  parallel?: number | undefined;
}

/** A command that runs no program, and yet asks the project's language for its plugins. */
export type BareRun = Pick<ProgramRun, "launch" | "cliVersion" | "stack"> & { args: string[] };

export type Request =
  /** With `echo`, the output is also sent as it comes. `input` is for a secret, which no command line may hold. */
  | { kind: "cli"; launch: Launch; args: string[]; echo: boolean; input?: string | undefined }
  | ({ kind: "program" } & ProgramRun)
  | ({ kind: "bare" } & BareRun)
  | { kind: "install"; root: string; version: string };

/** A message to the worker that gets no reply. */
export type Notice = { kind: "load"; program: string | null } | { kind: "interrupt" };

export interface ProgramFailure {
  code: ErrorCode;
  message: string;
  hint: string | null;
}

export interface Reply {
  /** Null if the CLI was killed. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
  outputs?: StackOutputs | undefined;
  failure?: ProgramFailure | undefined;
  /** Something may still be running in the worker, so it must not be used again. */
  spent?: boolean;
}

export type Stream = "stdout" | "stderr";

export type OutputListener = (text: string, stream: Stream) => void;

export type WorkerMessage = { kind: "output"; text: string; stream: Stream } | { kind: "reply"; reply: Reply };

/** Each message brings the secrets that its sender has learnt since the last, so that none arrives later than the text that holds it. */
export interface Envelope<Message> {
  message: Message;
  secrets: string[];
}
