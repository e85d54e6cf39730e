import { spawn } from "node:child_process";
import { once } from "node:events";
import { toolPath } from "../tools.js";

// It ends when its input does, so it cannot outlive a test that is killed.
const SERVE = `
import logging, os, sys
from moto.server import ThreadedMotoServer
logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
os._exit(0)
`;

export async function startMoto() {
  const child = spawn(toolPath("moto", "python"), ["-W", "ignore", "-c", SERVE], {
    env: { PATH: process.env.PATH, MOTO_EC2_LOAD_DEFAULT_AMIS: "false", AWS_EC2_METADATA_DISABLED: "true" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exit = once(child, "exit");
  const failure = exit.then(() => Promise.reject(new Error("moto ended before it listened")));
  const [port] = await Promise.race([once(child.stdout, "data"), failure]);
  return {
    url: `http://127.0.0.1:${Number(port)}`,
    async stop() {
      child.stdin.end();
      await exit;
    },
  };
}
