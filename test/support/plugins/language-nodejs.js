// Stands in for pulumi-language-nodejs, which this build of the CLI lacks. Like the real one, it has the SDK's own
// cmd/run run the project, in a process of its own and with the config in its environment.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import { listenForEngine } from "./start.js";

const sdk = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi"));
const { Server, ServerCredentials } = sdk("@grpc/grpc-js");
const { LanguageRuntimeService } = sdk("./proto/language_grpc_pb.js");
const { GetRequiredPluginsResponse, RunResponse } = sdk("./proto/language_pb.js");
const { PluginInfo } = sdk("./proto/plugin_pb.js");

/** The exit code of a program that has already told the engine what went wrong. */
const ALREADY_REPORTED = 32;

function run({ request }, reply) {
  const info = request.getInfo();
  const flags = {
    ...{ monitor: request.getMonitorAddress(), engine: process.argv.at(-1), parallel: request.getParallel() },
    ...{ organization: request.getOrganization(), project: request.getProject(), stack: request.getStack() },
    ...{ pwd: info.getProgramDirectory(), "root-directory": info.getRootDirectory(), "dry-run": request.getDryrun() },
  };
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: String(info.getOptions()?.toJavaScript().typescript ?? true),
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const script = createRequire(`${info.getProgramDirectory()}/`).resolve("@pulumi/pulumi/cmd/run");
  const options = { env, stdio: ["ignore", "inherit", "inherit"] };
  spawn(process.execPath, [script, ...args, info.getEntryPoint()], options).on("exit", (code) => {
    const response = new RunResponse();
    if (code === ALREADY_REPORTED) response.setBail(true);
    else if (code !== 0) response.setError(`Program exited with non-zero exit code: ${code}`);
    reply(null, response);
  });
}

const server = new Server();
server.addService(LanguageRuntimeService, {
  run,
  getRequiredPlugins: (_, reply) => reply(null, new GetRequiredPluginsResponse()),
  getPluginInfo: (_, reply) => reply(null, new PluginInfo()),
});
await listenForEngine(async () =>
  console.log(
    String(await promisify(server.bindAsync).call(server, "127.0.0.1:0", ServerCredentials.createInsecure())),
  ),
);
