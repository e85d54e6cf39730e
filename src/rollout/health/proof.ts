// Going back judges a release by the checks it was proven with. The journal has what cannot be secret about them, and the
// rest is sealed.
import type { Check, Connection, Endpoint, EnvironmentConfig, HttpCheck } from "../../contracts/config.js";
import { CutoverError } from "../../contracts/errors.js";
import { PREVIEW_HOST } from "../../contracts/remote.js";
import { revealsSecret, withoutCredentials } from "../../system/secrets.js";
import { unseal, type Sealed } from "../machines/sealed.js";
import { canonicalJson, plainHash } from "../model/layout.js";
import { label } from "../model/queries.js";
import { previewAuthority } from "../model/service.js";
import type { Proof, ProvenCheck, Release, State } from "../model/state.js";
import type { Reader } from "../world.js";

/** What to ask, and how to connect. */
export interface CheckSuite {
  checks: Check[];
  endpoint: Endpoint;
  /** For a check whose secret has changed since: the same with today's. Either may pass. */
  rotated?: Map<Check, Check>;
  /** The proven checks that cannot be run. A pass says nothing about them. */
  missing?: string[];
}

type Proven = Pick<Release, "id" | "version" | "proof">;

const BELOW_500 = Array.from({ length: 300 }, (_, index) => 200 + index);

function keyOf(check: Check): string {
  if (check.kind === "command") return plainHash(check.command);
  return plainHash(check.kind === "http" ? [check.name, check.method, check.path.split("?")[0]] : String(check.run));
}

function remember(check: Check): ProvenCheck {
  const key = keyOf(check);
  const name = revealsSecret(check.name) ? undefined : check.name;
  if (check.kind !== "http") return { key, name, spec: null, borrows: false };
  const { headers, body, unset, ...spec } = check;
  const isPrivate = spec.path.includes("?") || revealsSecret(JSON.stringify(spec)) || unset !== undefined;
  return { key, name, spec: isPrivate ? null : spec, borrows: headers !== undefined || body !== undefined };
}

export function proofOf({ checks, endpoint }: CheckSuite): Proof {
  const withoutAuthority = ({ protocol, port, host }: Connection): Proof["endpoint"] => ({ protocol, port, host });
  return {
    checks: checks.map(remember),
    endpoint: withoutAuthority(endpoint),
    direct: withoutAuthority(endpoint.direct),
    ...(endpoint.direct.ca !== undefined && { hasAuthority: true }),
  };
}

/** Whether the journal alone is too little to run these checks again. */
export function needsSealing(proof: Proof | null): boolean {
  return proof?.hasAuthority === true || (proof?.checks.some(({ spec, borrows }) => !spec || borrows) ?? false);
}

export function sealedForm({ checks, endpoint }: CheckSuite): Sealed["checks"] {
  return { checks: checks.flatMap((check) => (check.kind === "http" ? { key: keyOf(check), check } : [])), endpoint };
}

/** What green will have been proven with. A rebuilt release answers to the checks of the one that it restores. */
export function proofFor(config: EnvironmentConfig, { run }: State, green: Release): Proof {
  if (green.role === "standby") return green.proof ?? proofOf(config);
  const own = run?.target?.proof;
  if (!own) return proofOf(config);
  return green.hasOwnInputs ? own : { ...proofOf(config), checks: own.checks };
}

/** A GET that only has to be answered, by default with a 2xx. */
export function plainCheck(name: string, path: string, status?: number[]): HttpCheck {
  return { kind: "http", name, path, method: "GET", timeoutMs: 5000, status };
}

/** In place of a check that cannot be run: whatever that asked for, a server error or silence is a failure. */
export function anyAnswerAt(spec?: HttpCheck | null): HttpCheck {
  const path = spec?.method === "GET" ? spec.path : "/";
  return plainCheck(`any answer at ${path}`, path, BELOW_500);
}

function differOnlyInSecrets(own: Check, current: Check): boolean {
  const [before, now] = [canonicalJson(own), canonicalJson(current)];
  return before !== now && withoutCredentials(before) === withoutCredentials(now);
}

function recall(proof: Proof, sealed: Sealed["checks"] | null, today: Check[]): Required<Omit<CheckSuite, "endpoint">> {
  const suite = { checks: [] as Check[], rotated: new Map<Check, Check>(), missing: [] as string[] };
  for (const [index, { key, name, spec, borrows }] of proof.checks.entries()) {
    // Checks that differ only in a header or a query have the same key.
    const place = proof.checks.slice(0, index).filter((earlier) => earlier.key === key).length;
    const own = spec && !borrows ? spec : sealed?.checks.filter((one) => one.key === key)[place]?.check;
    const successor = today.filter((check) => keyOf(check) === key)[place];
    const current =
      successor?.unset !== undefined
        ? undefined
        : spec && successor?.kind === "http"
          ? { ...spec, headers: successor.headers, body: successor.body }
          : successor;
    const check = own ?? current;
    if (own && current && differOnlyInSecrets(own, current)) suite.rotated.set(own, current);
    if (!check) suite.missing.push(name ?? spec?.name ?? `check number ${index + 1}`);
    if (check ?? spec) suite.checks.push(check ?? anyAnswerAt(spec));
  }
  if (suite.checks.length === 0) suite.checks.push(anyAnswerAt());
  return suite;
}

/** It warns of whatever it cannot run as it was. */
async function provenSuite(reader: Reader, release: Proven): Promise<CheckSuite> {
  const { config, emit } = reader.world;
  const { proof } = release;
  if (!proof) return config;
  const opened = needsSealing(proof) ? await unseal(reader, release.id, "checks") : null;
  const sealed = opened instanceof CutoverError ? null : opened;
  const suite = recall(proof, sealed, config.checks);
  if (opened instanceof CutoverError) {
    const message = `What is private about the checks of ${label(release)} is taken from today's config. ${opened.message}`;
    emit({ type: "warning", message });
  }
  for (const name of suite.missing)
    emit({
      type: "warning",
      message: `${label(release)} was proven with "${name}", which cannot be run now, and does not count as passed.`,
    });
  const { ca, direct } = (sealed ?? config).endpoint;
  return { ...suite, endpoint: { ...proof.endpoint, ca, direct: { ...proof.direct, ca: direct.ca } } };
}

/** Until the release has a certificate for its domain, it is checked under a name that its own authority vouches for. */
export function previewed(suite: CheckSuite, release: Pick<Release, "service">): CheckSuite {
  const ca = previewAuthority(release);
  if (ca === null) return suite;
  const connection = { ...suite.endpoint, host: PREVIEW_HOST, ca };
  return { ...suite, endpoint: { ...connection, direct: connection } };
}

export async function suiteFor(reader: Reader, release: Release): Promise<CheckSuite> {
  return previewed(await lastingSuite(reader, release), release);
}

/** A new version faces today's checks, and any other its own. */
export async function lastingSuite(reader: Reader, release: Release): Promise<CheckSuite> {
  const { config } = reader.world;
  const { run } = reader.state;
  const isUnderTest = run?.green === release.id && run.phase !== "clean-up" && release.role !== "standby";
  if (!isUnderTest) return provenSuite(reader, release);
  if (!run.target) return config;
  const suite = await provenSuite(reader, run.target);
  return release.hasOwnInputs ? suite : { ...suite, endpoint: config.endpoint };
}
