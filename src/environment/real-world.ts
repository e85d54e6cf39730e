// The one place where the rollout's interfaces meet their implementations.
import type { Ec2Settings } from "../config/platforms/ec2.js";
import type { Analyst } from "../contracts/analysis.js";
import type { Prober } from "../contracts/checks.js";
import type { EnvironmentConfig, StateConfig } from "../contracts/config.js";
import type { KeyWrapper } from "../contracts/engine.js";
import type { EventListener } from "../contracts/events.js";
import type { HookRunner } from "../contracts/hooks.js";
import type { Remote } from "../contracts/remote.js";
import type { Store } from "../contracts/store.js";
import { createEngine } from "../engine/engine.js";
import { openPlatform } from "../platforms/registry.js";
import type { RemoteSettings } from "../remote/remote.js";
import { projectOfStack } from "../rollout/model/layout.js";
import { ledger } from "../rollout/model/ledger.js";
import type { World } from "../rollout/world.js";
import { StoredArchive } from "../state/archive.js";
import { StoredJournal } from "../state/journal.js";
import { createKeyring } from "../state/keyring.js";
import { StoredLock } from "../state/lock.js";
import { StoredMailbox } from "../state/mailbox.js";
import { StoreMover } from "../state/mover.js";
import { openStore, type OpenedStore } from "../state/stores/open.js";
import { systemClock as clock } from "../system/clock.js";
import { executablePath } from "../system/paths.js";
import { identifyProcess, processState } from "../system/processes.js";
import { currentActor } from "./actor.js";
import { namedStore } from "./named-store.js";

// These are loaded at first use, so that commands which only read start quickly.
const prober: Prober = { round: async (...args) => (await import("../checks/prober.js")).prober.round(...args) };
const analyst: Analyst = { read: async (...args) => (await import("../checks/analyst.js")).analyst.read(...args) };

function lazyHookRunner(directory: string): HookRunner {
  return { run: async (...args) => (await import("../hooks/runner.js")).createHookRunner(directory).run(...args) };
}

function lazyRemote(settings: RemoteSettings): Remote {
  let loading: Promise<Remote> | undefined;
  const call = async (name: keyof Remote, args: unknown[]): Promise<unknown> => {
    if (name === "close" && !loading) return undefined;
    const remote = await (loading ??= import("../remote/remote.js").then(({ createRemote }) => createRemote(settings)));
    return (remote[name] as (...given: unknown[]) => unknown)(...args);
  };
  return new Proxy({} as Remote, {
    get:
      (_, name: keyof Remote) =>
      (...args: unknown[]) =>
        call(name, args),
  });
}

export async function realWorld(
  config: EnvironmentConfig,
  { store, backend, verify }: OpenedStore,
  emit: EventListener,
  readOnly: boolean,
  cwd = ".",
): Promise<World> {
  const { app, environment, directory, endpoint, upTimeoutMs, leaseMs, ssh, service } = config;
  const startedAt = clock.now();
  const actor = currentActor();
  const keyring = createKeyring({ store, config, readOnly, wrapper: (): KeyWrapper => engine });
  const engine = createEngine({
    app,
    environment,
    backend,
    keyring,
    configFile: config.file,
    scope: store.location,
    org: config.pulumi.org,
    secretsProvider: config.pulumi.secretsProvider,
    plugins: { cutover: executablePath("local-plugin") },
    projectOf: (stack) => projectOfStack(config, stack),
    onOutput: (line) => emit({ type: "engine-output", line }),
  });
  const archive = new StoredArchive(store, clock);
  const cloudLogin: RemoteSettings["cloudLogin"] = async (registry, signal) => {
    const { kind, options } = config.platform;
    const { ecrLogin } = await import("../platforms/ec2/ecr.js");
    return ecrLogin(registry, kind === "ec2" ? (options as Ec2Settings) : {}, signal);
  };
  const open = async (state: StateConfig): Promise<Store> => (await openStore({ ...config, state })).store;
  const journalIn = (one: Store): World["journal"] => new StoredJournal(one, clock, ledger, open);
  return {
    config,
    actor,
    clock,
    startedAt,
    keyring,
    engine,
    prober,
    analyst,
    emit,
    journal: journalIn(store),
    lock: new StoredLock({ store, clock, leaseMs, actor, self: identifyProcess(process.pid), processState }),
    archive,
    remote: lazyRemote({ archive, keyring, readOnly, cloudLogin }),
    mailbox: new StoredMailbox(store, clock),
    ...(await openPlatform(config.platform, {
      app,
      environment,
      directory,
      endpoint,
      engine,
      upTimeoutMs,
      ssh,
      service,
      maxErrorRate: config.maxErrorRate,
    })),
    hooks: lazyHookRunner(directory),
    prepareStore: verify,
    mover: new StoreMover({ config, clock, open, journalIn }),
    resolveStore: (named) => namedStore(named, config.state, cwd),
    async withStore(state) {
      const other = { ...config, state };
      return realWorld(other, await openStore(other), emit, readOnly, cwd);
    },
  };
}
