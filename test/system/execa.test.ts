import { execa } from "../../src/system/execa.js";

test("a running child adds no signal listener to the program that uses cutover", async () => {
  const listeners = () => ["SIGINT", "SIGTERM", "SIGHUP"].map((name) => process.listenerCount(name));
  const before = listeners();
  const child = execa("cat");
  const during = listeners();
  child.stdin.end();
  await child;
  expect(during).toEqual(before);
});

test("a command that fails throws no error that quotes it, and its output is whole", async () => {
  await expect(execa("sh", ["-c", "echo hush; exit 3"])).resolves.toMatchObject({ exitCode: 3, stdout: "hush\n" });
});
