// `status` and `deploy` after many releases against after a few, on both stores.
import { ratio, type Row } from "../support/report.js";
import { onDirectory, onS3, type StoreRig } from "../support/stores.js";
import { alternate } from "../support/timing.js";

const FEW = 10;
const MANY = 10_000;
const STATUS_RUNS_A_ROUND = 3;

async function pulumiFiles({ store }: StoreRig): Promise<number> {
  return (await store.list("pulumi/")).length;
}

async function after(releases: number, create: () => Promise<StoreRig>): Promise<StoreRig> {
  const rig = await create();
  await rig.site.deploy();
  await rig.site.deploy();
  await rig.growTo(releases);
  return rig;
}

async function compare(name: string, create: () => Promise<StoreRig>, rounds: number): Promise<Row[]> {
  const [few, many] = [await after(FEW, create), await after(MANY, create)];
  const files = await pulumiFiles(many);
  const sides = (args: (rig: StoreRig) => string[]) => ({
    few: () => few.run(args(few)),
    many: () => many.run(args(many)),
  });
  const samples = {
    status: await alternate(
      rounds * STATUS_RUNS_A_ROUND,
      sides(() => ["status"]),
      { warmUps: 1 },
    ),
    deploy: await alternate(
      rounds,
      sides(({ site }) => ["deploy", site.nextVersion()]),
    ),
  };
  // Repeating the journal alone is a fair likeness only if a release leaves nothing else behind.
  if ((await pulumiFiles(many)) !== files) throw new Error("Replacements leave files of Pulumi's in the store.");

  return Object.entries(samples).flatMap(([command, sampled]) =>
    (["ms", "requests"] as const).map((unit) => {
      const title = `\`${command}\` after 10,000 / 10 releases, ${name}, ${unit === "ms" ? "time" : unit}`;
      const [over, under] = [sampled.many, sampled.few].map((runs) => runs.map((run) => run[unit]));
      return ratio(title, over, under, 1.2, unit);
    }),
  );
}

export async function history(rounds: number): Promise<Row[]> {
  return [...(await compare("directory", onDirectory, rounds)), ...(await compare("S3", onS3, rounds))];
}
