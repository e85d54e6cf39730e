// What cutover makes of the JSON that Docker and Caddy send back from a machine.
import { lastErrorsIn } from "../../src/remote/certificates.js";
import { diagnosticsOf } from "../../src/remote/runner.js";

test("Docker's refusal is shown as its message, and other lines as they are", () => {
  const stderr = String.raw`worker-mail: {"message":"exec: \"/no/such\": \u003cnil\u003e"}` + "\n{not JSON}\n";

  expect(diagnosticsOf(stderr)).toBe('worker-mail: exec: "/no/such": <nil>\n{not JSON}');
});

test("the proxy's complaints are its last three errors, without any that quotes a visitor's request", () => {
  const error = (msg: string, more = {}) => JSON.stringify({ level: "error", msg, ...more });
  const visitors = error("dial tcp", { request: { uri: "/?token=t0ken" } });
  const log = [error("1"), error("2"), '{"level":"info"}', error("3"), error("4"), visitors, visitors.slice(0, -2), ""];

  expect(lastErrorsIn(log.join("\n"))).toBe([error("2"), error("3"), error("4")].join("\n"));
});
