// Going back judges a release by the checks it was proven with. Headers and bodies may be secret, so they stay out of
// the journal and are taken from today's config.
import type { Check, Connection, Endpoint, EnvironmentConfig } from "../contracts/config.js";
import { containsSecret } from "../system/secrets.js";
import { plainHash } from "./layout.js";
import type { Proof, ProvenCheck, Release, State } from "./model/state.js";

/** What to ask, and how to connect. */
export interface Exam {
  checks: Check[];
  endpoint: Endpoint;
}

function keyOf(check: Check): string {
  return plainHash(check.kind === "http" ? [check.name, check.method, check.path.split("?")[0]] : String(check.run));
}

function remember(check: Check): ProvenCheck {
  const key = keyOf(check);
  if (check.kind === "function") return { key, spec: null, borrows: false };
  const { headers, body, ...spec } = check;
  const isPrivate = spec.path.includes("?") || containsSecret(JSON.stringify(spec));
  return { key, spec: isPrivate ? null : spec, borrows: headers !== undefined || body !== undefined };
}

function recall({ key, spec, borrows }: ProvenCheck, today: Check[]): Check[] {
  const twin = today.find((check) => keyOf(check) === key);
  if (!spec) return twin ? [twin] : [];
  if (!borrows) return [spec];
  return twin?.kind === "http" ? [{ ...spec, headers: twin.headers, body: twin.body }] : [];
}

export function proofOf({ checks, endpoint }: Exam): Proof {
  const withoutAuthority = ({ protocol, port, host }: Connection): Proof["endpoint"] => ({ protocol, port, host });
  return {
    checks: checks.map(remember),
    endpoint: withoutAuthority(endpoint),
    direct: withoutAuthority(endpoint.direct),
  };
}

/** Today's checks stand in where none of the proven ones can be run any more. */
export function provenExam(config: EnvironmentConfig, proof: Proof | null): Exam {
  if (!proof) return config;
  const checks = proof.checks.flatMap((check) => recall(check, config.checks));
  const direct = { ...proof.direct, ca: config.endpoint.direct.ca };
  return {
    checks: checks.length > 0 ? checks : config.checks,
    endpoint: { ...proof.endpoint, ca: config.endpoint.ca, direct },
  };
}

/** A new version faces today's checks. A rebuilt one is built from today's config, but answers to its own. */
export function examFor(config: EnvironmentConfig, { run }: State, release: Release): Exam {
  const isUnderTest = run?.green === release.id && run.outcome === null && release.role !== "standby";
  if (!isUnderTest) return provenExam(config, release.proof);
  return { checks: provenExam(config, run.target?.proof ?? null).checks, endpoint: config.endpoint };
}
