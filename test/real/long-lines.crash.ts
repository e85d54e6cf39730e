// A long secret in a machine's logs, which the boot's progress, journald and Docker each cut in their own way.
import { readFileSync } from "node:fs";
import { CHECKS, code, filesUnder } from "../support/project.js";
import { useBed } from "./bed/use-bed.js";
import { IMAGE } from "./shop.js";

const bed = useBed("digitalocean");

/** Of words, so that only the whole of it is recognised. */
const SECRET = `${"quiet words ".repeat(250)}end`;

const SCRIPT = `#!/bin/bash
set -x
KEY='<key>'
{ set +x; } 2>/dev/null
sleep 6
printf '%s' "$KEY" >/key
cat >/etc/systemd/system/app.service <<'END'
[Service]
ExecStart=/bin/sh -c "seq -s . 10000 17999 | tr -d '[:space:]'; cat /key; echo; echo no config; sleep 1; exit 3"
END
docker run --name talker --entrypoint sh -v /key:/key ${IMAGE}:v1 -c 'printf %15000s .; cat /key; echo; seq 199' >/dev/null
systemctl start app
`;

test("nothing of it shows in the progress, the error or the saved logs", async () => {
  await bed.registry.push(`${IMAGE}:v1`);
  const userData = code(`() => ${JSON.stringify(SCRIPT)}.replace("<key>", secret(process.env.KEY))`);
  const environment = { checks: CHECKS, ssh: { from: [bed.runnerNetwork] } };
  const project = await bed.project({ options: { userData }, environment });
  project.env.KEY = SECRET;

  const { stdout, stderr } = await project.start(["--verbose", "deploy", "v1"]).finished;
  const saved = await project.expectOutcome("ok", ["logs", "failed"]);
  const stored = filesUnder(project.path(".cutover")).map((file) => readFileSync(file, "utf8"));

  expect(stderr).toContain("still booting: + KEY='[secret]'");
  expect(stdout).toContain("unit-failed");
  expect(saved.stdout).toMatch(/\[secret\]\nno config.*==> talker <==\n1\n2\n/s);
  expect([stdout, stderr, ...stored].join().match(/.{0,20}quiet words.{0,20}/)?.[0]).toBeUndefined();
});
