import { hostname, userInfo } from "node:os";
import type { Actor } from "../contracts/results.js";
import { ifPossible } from "../system/attempts.js";

/** A container may run as a user id that has no name. */
function systemUser(): string {
  return ifPossible(() => userInfo().username) ?? process.env.USER ?? "unknown";
}

function jobUrl(): string | null {
  const { GITHUB_SERVER_URL = "https://github.com", GITHUB_REPOSITORY, GITHUB_RUN_ID } = process.env;
  if (GITHUB_REPOSITORY && GITHUB_RUN_ID)
    return `${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/actions/runs/${GITHUB_RUN_ID}`;
  const { CI_JOB_URL, BUILDKITE_BUILD_URL, CIRCLE_BUILD_URL, BUILD_URL } = process.env;
  return [CI_JOB_URL, BUILDKITE_BUILD_URL, CIRCLE_BUILD_URL, BUILD_URL].find(Boolean) ?? null;
}

/** In a pipeline, the person who started it says more than the runner's account. */
export function currentActor(): Actor {
  const { GITHUB_TRIGGERING_ACTOR, GITHUB_ACTOR, GITLAB_USER_LOGIN } = process.env;
  return {
    user: [GITHUB_TRIGGERING_ACTOR, GITHUB_ACTOR, GITLAB_USER_LOGIN].find(Boolean) ?? systemUser(),
    host: hostname(),
    job: jobUrl(),
  };
}
