import { defineConfig, local } from "cutover";

const checks = [
  { path: "/healthz", fatalStatus: 500 },
  { path: "/version", version: { json: "version" } },
];

export default defineConfig({
  app: "example",
  // "s3://bucket/prefix" or a directory. Unset, it is .cutover beside this file.
  state: process.env.DEPLOY_STATE,
  environments: {
    // `npm start` deploys this one. Its waits are short, because a process boots at once.
    local: {
      platform: local({ port: Number(process.env.LOCAL_PORT || 8080), command: ["node", "examples/app/server.js"] }),
      checks,
      interval: "100ms",
      passes: 3,
      healthyDeadline: "30s",
      maxOutage: "5s",
      watch: "500ms",
      drain: "500ms",
      keepBlue: "10m",
    },
  },
});
