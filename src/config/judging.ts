// The keys that shift traffic in steps and judge a release by it. docs/judge-by-traffic.md describes them.
import * as z from "zod";
import type { AnalysisContext, AnalysisFunction, Query } from "../contracts/analysis.js";
import type { RolloutStep } from "../contracts/config.js";
import { callable, complainer, either, hasKey, headers, httpUrl, keys } from "./fields.js";
import { positiveDuration, refuse, text } from "./fields.js";

const MOST_STEPS = 20;
const MOST_QUERIES = 20;

/** The number in "2%", "0.5 %" or "0,5%". */
function percentIn(value: unknown): number | null {
  const [, digits] = (typeof value === "string" && /^\s*(\d+(?:[.,]\d+)?|\.\d+)\s*%\s*$/.exec(value)) || [];
  return digits === undefined ? null : Number(digits.replace(",", "."));
}

const weight = z.preprocess(
  (value) => percentIn(value) ?? value,
  z
    .number()
    .refine((given) => Number.isInteger(given) && given >= 1, "must be a whole percentage from 1 to 99, such as 5")
    .refine((given) => given < 100, "must be below 100. The move to 100% follows the last step, and `watch` times it"),
);

const stepKeys = keys({ weight, for: positiveDuration.optional(), pause: z.boolean().optional() });

const step = stepKeys
  .refine(
    (given) => (given.for === undefined) === (given.pause === true),
    'must have either `for`, such as "5m", or `pause: true`',
  )
  .transform((given): RolloutStep => ({ weight: given.weight, forMs: given.for ?? null }));

const steps = z
  .array(step)
  .max(MOST_STEPS, `must have at most ${MOST_STEPS} steps`)
  .transform((all, context) => {
    const index = all.findIndex((one, place) => one.weight <= (all[place - 1]?.weight ?? 0));
    const message = "must be higher than that of the step before";
    if (index !== -1) context.addIssue({ code: "custom", path: [index, "weight"], message });
    return all;
  });

/** A bare 0.02 could mean 2% or 0.02%. */
const errorRate = either<number | false>((value) => {
  if (value === false) return z.literal(false);
  const percent = percentIn(value);
  if (percent === null) return refuse('must be a percentage with its sign, such as "2%", or false');
  return percent < 100 ? z.unknown().transform(() => percent / 100) : refuse('must be below "100%"');
});

type QueryFunction = (context: AnalysisContext) => string;

const prometheusKeys = keys({
  name: text,
  prometheus: z.string().trim().pipe(httpUrl),
  query: either<string | QueryFunction>((value) => (typeof value === "function" ? callable<QueryFunction>() : text)),
  min: z.number().optional(),
  max: z.number().optional(),
  headers: headers.optional(),
});

const prometheusQuery = prometheusKeys.transform((given, context) => {
  const { min, max } = given;
  if (min === undefined && max === undefined) complainer(context)("max", "or `min` is needed, or any value would pass");
  if ((min ?? -Infinity) > (max ?? Infinity)) complainer(context)("min", "is above `max`, so no value could pass");
  return given;
});

const functionQuery = keys({ run: callable<AnalysisFunction>(), name: text.optional() }).transform(({ run, name }) => ({
  run,
  name: name ?? (["", "run"].includes(run.name) ? "function" : run.name),
}));

const query = either<Query>((value) => {
  if (typeof value === "function") return z.preprocess((run) => ({ run }), functionQuery);
  return hasKey(value, "run") ? functionQuery : prometheusQuery;
});

export const judgingFields = {
  steps: steps.default([]),
  maxErrorRate: errorRate.optional(),
  analysis: z.array(query).max(MOST_QUERIES, `must have at most ${MOST_QUERIES} entries`).default([]),
  minRequests: z.int().min(1).default(300),
  whenInconclusive: z.enum(["pause", "continue", "fail"]).optional(),
};
