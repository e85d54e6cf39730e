import { namedStore } from "../../../src/environment/named-store.js";
import { moveCommand, settingOf } from "../../../src/system/store-names.js";

const reach = { endpoint: "https://nyc3.example.com", region: "nyc3", profile: "spaces" };
const configured = { kind: "s3", bucket: "deploys", prefix: "old", ...reach } as const;

test.each([
  [{ url: "s3://deploys/new/" }, { ...configured, prefix: "new" }],
  [
    { url: "s3://deploys/old", region: "fra1" },
    { ...configured, region: "fra1" },
  ],
  [
    { url: "s3://deploys", endpoint: "https://e" },
    { kind: "s3", bucket: "deploys", prefix: "", endpoint: "https://e" },
  ],
  [{ url: "s3://deploys/old", endpoint: `${reach.endpoint}/` }, configured],
  [{ url: "s3://other" }, { kind: "s3", bucket: "other", prefix: "" }],
  [{ url: "../state" }, { kind: "directory", path: "/work/state" }],
])("%j takes the config's settings only for the config's own bucket", (named, expected) => {
  expect(namedStore(named, configured, "/work/shop")).toEqual(expected);
});

test("a store is named in words that can be pasted", () => {
  expect([
    settingOf(configured),
    moveCommand(configured),
    moveCommand({ kind: "directory", path: "/my state" }),
  ]).toEqual([
    'state: { url: "s3://deploys/old", endpoint: "https://nyc3.example.com", region: "nyc3", profile: "spaces" }',
    "cutover state move s3://deploys/old --endpoint https://nyc3.example.com --region nyc3",
    "cutover state move '/my state'",
  ]);
});
