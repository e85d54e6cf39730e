// execa, with the defaults that suit cutover.
import { execa as standard } from "execa";

export const execa = standard({
  // execa's errors quote the command and its output, which may hold secrets. Callers read the result and word their own.
  reject: false,
  // For the same reason, NODE_DEBUG=execa must not print them.
  verbose: "none",
  // execa's clean-up listens for signals, and would kill a program that uses cutover and stops itself through
  // `process.once("SIGTERM")`. So each caller sees to it that its child ends.
  cleanup: false,
  stripFinalNewline: false,
});
