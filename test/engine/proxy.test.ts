import { inheritedVariables } from "../../src/engine/variables.js";
import { serve } from "../support/loopback.js";
import { createRig } from "./rig.js";

const NAMES = ["http_proxy", "https_proxy", "grpc_proxy", "all_proxy"].flatMap((name) => [name, name.toUpperCase()]);

test("no proxy variable catches Pulumi's own calls, and all of them still reach a program", async () => {
  const proxy = await serve((_, response) => response.writeHead(502).end());
  const { up, things } = await createRig({ one: `() => { new Thing("a"); return { ...process.env }; }` });
  const variables = { ...Object.fromEntries(NAMES.map((name) => [name, proxy.url])), no_proxy: "", NO_PROXY: "" };
  Object.assign(process.env, variables);

  expect((await up("web", "one", { fresh: true })).values).toMatchObject(variables);
  expect([things(), proxy.connections.length]).toEqual([["a"], 0]);
});

describe("gRPC's list of hosts to reach directly", () => {
  const original = process.env;
  afterEach(() => void (process.env = original));

  test.each([
    [{}, undefined],
    [{ grpc_proxy: "http://proxy" }, "127.0.0.1,localhost"],
    [{ https_proxy: "http://proxy", no_proxy: ".corp" }, ".corp,127.0.0.1,localhost"],
    [{ https_proxy: "http://proxy", no_proxy: ".corp", no_grpc_proxy: ".lab" }, ".lab,127.0.0.1,localhost"],
  ])("with %j it is %j", (variables, list) => {
    process.env = variables;
    expect(inheritedVariables().no_grpc_proxy).toBe(list);
  });
});
