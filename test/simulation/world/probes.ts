import type { Prober } from "../../../src/contracts/checks.js";
import { CutoverError } from "../../../src/contracts/errors.js";
import type { HookRunner } from "../../../src/contracts/hooks.js";
import { MARKER_HEADER } from "../../../src/rollout/traffic/marked-requests.js";
import { APP_OUTPUT } from "./cloud.js";
import type { Process } from "./process.js";
import { TUNNEL_PORT } from "./remote.js";
import type { Simulation } from "./simulation.js";

export function connectProber(simulation: Simulation, process: Process): Prober {
  const { cloud } = simulation;
  return {
    async round(target, checks, signal) {
      const isHung =
        target.via === "address" && simulation.failing.has(`hang ${cloud.machines.get(cloud.holder)?.version}`);
      await process.sleep(isHung ? Math.max(...checks.map(({ timeoutMs }) => timeoutMs)) : 5, signal);
      const picked = target.via === "address" ? cloud.balancer?.pick() : null;
      const reached = () =>
        cloud.machines.get(target.via === "address" ? (simulation.routedTo ?? picked ?? cloud.holder) : target.ip);
      // A client sends its SYN again and again.
      const endsAt = simulation.scheduler.now + Math.min(...checks.map(({ timeoutMs }) => timeoutMs));
      while (cloud.isHeld(reached()) && simulation.scheduler.now < endsAt) await process.sleep(100, signal);
      const machine = reached();
      const isShutOut =
        target.via === "machine" &&
        (target.port === TUNNEL_PORT ? simulation.outages.of("ssh")?.manner === "hangs" : machine?.isPortClosed);
      if (isShutOut) await process.sleep(Math.max(0, endsAt - simulation.scheduler.now), signal);
      const isHeld = isShutOut || cloud.isHeld(machine);
      if (checks.length > 0 && checks.every(({ status }) => status?.includes(502))) {
        const hasProxy = machine?.inside?.domains && !simulation.failing.has(`proxy ${machine.version}`);
        return { passed: Boolean(hasProxy) && machine.ailment !== "dead" && !isHeld, results: [] };
      }
      const answer = target.via === "stack" ? target.version : cloud.answer(machine, target.via);
      const marker = checks[0]?.headers?.[MARKER_HEADER];
      if (picked && marker) cloud.balancer.markers.add(`${marker} ${picked}`);
      if (picked) cloud.balancer.countRequests(picked, checks.length, answer === null ? 1 : 0);
      const { domains, covered } = machine?.inside ?? {};
      const lacksCertificate = domains?.includes(target.host) && !covered.includes(target.host);
      const isWrongPort = target.via === "address" && (cloud.balancer?.port ?? target.port) !== target.port;
      const version = simulation.chance("probeFails") || lacksCertificate || isHeld || isWrongPort ? null : answer;
      const results = checks.map((check) => {
        const isFailing = [`check ${check.name} ${version}`, `check ${check.name}`, `path ${check.path}`].some((one) =>
          simulation.failing.has(one),
        );
        // A release answers a check that has a key only if it was built with that key.
        const isLockedOut = check.headers?.key !== undefined && check.headers.key !== machine?.inputs?.key;
        const timedOut = isHeld || (isHung && version === null);
        const reason = timedOut
          ? "timed out after its limit"
          : version === null || isFailing
            ? `status 500: "${APP_OUTPUT}"`
            : isLockedOut
              ? "status 401"
              : version !== (target.version ?? version)
                ? `saw version ${version}`
                : null;
        return {
          name: check.name,
          passed: reason === null,
          reason,
          ...(timedOut && { timedOut }),
          fatal: false,
          version,
          latencyMs: 5,
          certExpiresAt: null,
        };
      });
      const passed = results.length > 0 && results.every((result) => result.passed);
      // During steps, rounds go on beside a move that has been decided.
      if (target.via === "machine" && (passed || !cloud.balancer))
        process.justPassed[passed ? "add" : "delete"](target.ip);
      if (target.via !== "stack" && machine?.inside?.volume) simulation.data.onRound(process, machine, passed);
      if (target.via === "address" && passed && !cloud.isShut(machine)) process.sawServing.add(version);
      for (const [index, { name, passed }] of results.entries())
        if (target.via === "address" && passed && !checks[index].status) process.sawPass.add(`${name} ${version}`);
      if (target.via === "stack" && passed) simulation.log.push("ready");
      const releases = simulation.namesRelease && version !== null && machine?.release ? [machine.release] : [];
      return { passed, results, releases, ...(cloud.isStarting(machine) && { mayBeStarting: true }) };
    },
  };
}

export function connectHooks(simulation: Simulation, process: Process): HookRunner {
  return {
    async run(_, context) {
      const { hook, signal, version } = context;
      if (hook === "beforeSwitch") process.justPassed.clear();
      await process.effect(`hook ${hook}`, () => {
        simulation.promises.onHook(process, context);
        simulation.hookCalls.push(context);
        simulation.log.push(`${hook} ${version}`);
      });
      await process.sleep(
        simulation.failing.has(`hang ${hook}`) ? 60_000 : simulation.chance("hookIsSlow") ? 6000 : 20,
        signal,
      );
      if (simulation.chance("hookFails") || simulation.failing.has(`hook ${hook}`)) {
        throw new CutoverError("hook-failed", `The ${hook} hook exited with code 1.`, {
          diagnostics: `${hook} said no, ${APP_OUTPUT}`,
        });
      }
      return `${hook} output`;
    },
  };
}
