import { execFileSync } from "node:child_process";

test("a process that a test starts with no environment of its own is kept offline too", () => {
  const inherited = JSON.parse(
    execFileSync(process.execPath, ["--print", "JSON.stringify(process.env)"], { encoding: "utf8" }),
  );
  const offline = {
    AWS_EC2_METADATA_DISABLED: "true",
    DIGITALOCEAN_API_URL: "http://127.0.0.1:9",
    KUBECONFIG: expect.stringContaining("no-cluster"),
  };

  expect(inherited).toMatchObject(offline);
  expect(process.env).toMatchObject(offline);
});
