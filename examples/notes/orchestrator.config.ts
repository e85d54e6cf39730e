import { fileURLToPath } from "node:url";
import { defineConfig, local } from "cutover";

export default defineConfig({
  app: "notes",
  environments: {
    local: {
      stacks: [
        {
          name: "database",
          scope: "shared",
          program: async () => {
            // Imported here, so that commands which run no program do not load Pulumi.
            const { CustomResource } = await import("@pulumi/pulumi");
            // On a cloud, this would be an RDS instance or a managed Postgres.
            class Database extends CustomResource {}
            const path = fileURLToPath(new URL("notes.db.json", import.meta.url));
            return { path: new Database("jsondb:index:Database", "notes", { path }).id };
          },
        },
      ],
      platform: local({
        port: Number(process.env.LOCAL_PORT || 8080),
        command: ["node", "server.js"],
        env: ({ outputs }) => ({ DATABASE: String(outputs.database?.path) }),
      }),
      hooks: { migrate: ["node", "migrate.js"] },
      checks: [{ path: "/notes", version: { header: "x-version" } }],
      interval: "100ms",
      passes: 2,
      watch: "200ms",
      drain: "200ms",
      keepBlue: "10m",
    },
  },
});
