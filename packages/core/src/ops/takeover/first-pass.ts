// Runs the real controllers over a copy of the store, and collects the writes that they would have sent.

import { uniqueBy } from "../../api/collections.ts";
import { conditionOf } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { keyOf, titleOf, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { type Engine, startEngine } from "../../manager/engine.ts";
import { Registry } from "../../manager/registry.ts";
import { sleep, systemClock } from "../../runtime/clock.ts";
import { acquireLeadership } from "../../runtime/leader-election.ts";
import { type Logger, silentLogger } from "../../runtime/logger.ts";
import type { CloudWrite } from "../../sdk/context.ts";
import type { Check } from "../../sdk/doctor.ts";
import type { KindRegistry, Provider } from "../../sdk/provider.ts";
import { isStoreError } from "../../store/errors.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import type { Store } from "../../store/store.ts";
import type { Job } from "./job.ts";
import { copyOf, type StoreWrite } from "./store-copy.ts";
import { WorkloadCopies, type WorkloadWrite } from "./workload-copies.ts";

export interface FirstPass {
  /** Each distinct write once, in the order in which it was first made. */
  cloudWrites: CloudWrite[];
  workloadWrites: WorkloadWrite[];
  /** As `namespace/name`. */
  deletedMachines: string[];
  /** Where the lists may be incomplete, and why. */
  checks: Check[];
}

/** The engine must be idle, and write nothing, for this long. A reconcile that asks to run again at once is not due yet. */
const QUIET_MS = 500;

/** Each object that a driver was connected for, with the first error that the driver threw. */
type Reached = Map<string, { object: KubeObject; error?: string }>;

/** A controller hides a few failed polls of a ready object, which would make a dry run without credentials look clean. */
function noting<A extends { connect(context: never): Promise<object> }>(actuator: A, reached: Reached): A {
  async function connect(context: { object: KubeObject }) {
    const { object } = context;
    const entry = reached.get(titleOf(object)) ?? { object };
    reached.set(titleOf(object), entry);
    const fail = (error: unknown) => {
      if (!isStoreError(error, "Conflict")) entry.error ??= messageOf(error);
      throw error;
    };
    return new Proxy(await actuator.connect(context as never).catch(fail), {
      get(driver, name) {
        const member: unknown = Reflect.get(driver, name);
        if (typeof member !== "function") return member;
        return (...args: unknown[]) => Promise.resolve(member.apply(driver, args)).catch(fail);
      },
    });
  }
  return Object.assign(Object.create(actuator) as A, { connect });
}

/** A provider that would send its writes is left out, so its kinds are handled by their field contract alone. */
function interceptingOnly({ providers }: KindRegistry, reached: Reached): Registry {
  const noted = ({ machine, cluster, ...rest }: Provider): Provider => ({
    ...rest,
    machine: machine && noting(machine, reached),
    cluster: cluster && noting(cluster, reached),
  });
  return new Registry(providers.filter(({ interceptsWrites }) => interceptsWrites).map(noted));
}

async function checkReached(copy: Store, registry: KindRegistry, reached: Reached): Promise<Check[]> {
  const checks: Check[] = [];
  for (const [subject, { object, error }] of reached) {
    const latest = (await copy.get(registry.kind(typeOf(object))!, object.metadata)) as ContractObject | undefined;
    const ready = conditionOf(latest, "Ready");
    const unready = ready?.status === "True" || !latest ? undefined : `would not be ready: ${ready?.message ?? ""}`;
    const message = error ? `its first reconcile failed, so its writes may not all be listed: ${error}` : unready;
    if (message) checks.push({ subject, result: "failed", message });
  }
  return checks;
}

async function untilQuiet(job: Job, engine: Engine, countWrites: () => number): Promise<Check[]> {
  const { clock = systemClock, timeoutMs = Infinity, signal } = job;
  const deadline = clock.now() + timeoutMs;
  for (let before = -1; clock.now() < deadline; await sleep(clock, QUIET_MS, signal)) {
    signal?.throwIfAborted();
    if (engine.idle && before === countWrites()) return [];
    before = engine.idle ? countWrites() : -1;
  }
  return [
    { subject: "first pass", result: "failed", message: "it did not end in time, so its writes are not all listed" },
  ];
}

export async function rehearseFirstPass(job: Job): Promise<FirstPass> {
  const { clock = systemClock } = job;
  const [cloudWrites, storeWrites]: [CloudWrite[], StoreWrite[]] = [[], []];
  const reached: Reached = new Map();
  const errors = new Map<string, Check>();
  const error: Logger["error"] = (fields, message) => {
    const subject = Object.values(fields).join(" ");
    errors.set(subject, { subject, result: "failed", message: `its first reconcile failed: ${message}` });
  };
  const registry = interceptingOnly(job.registry, reached);
  const memory = await openEmbeddedStore(undefined, { now: () => clock.now() });
  const store = copyOf(job.store, Promise.resolve(memory), (write) => storeWrites.push(write));
  const election = { store: memory, clock, log: silentLogger, signal: new AbortController().signal };
  const leadership = (await acquireLeadership(election))!;

  let workloads!: WorkloadCopies;
  const engine = startEngine({ ...job, store, registry, log: { ...silentLogger, error } }, leadership, {
    intercept: (write) => void cloudWrites.push(write),
    workloads: (host) => (workloads = new WorkloadCopies(registry, host)),
  });
  try {
    const distinct = <T>(writes: readonly T[]) => uniqueBy(writes, (write) => JSON.stringify(write));
    const unfinished = await untilQuiet(job, engine, () => storeWrites.length + workloads.writes.length);
    const unreachable = [...workloads.unreachable].map(([cluster, reason]): Check => ({
      subject: `Cluster ${cluster}`,
      result: "warning",
      message: `cannot be reached from here, so repairs that its Nodes would cause are not listed: ${reason}`,
    }));
    const deletions = storeWrites.filter(({ verb, kind }) => verb === "delete" && kind === Machine.kind);
    return {
      cloudWrites: distinct(cloudWrites),
      workloadWrites: distinct(workloads.writes),
      deletedMachines: distinct(deletions).map(keyOf),
      checks: [...unfinished, ...errors.values(), ...(await checkReached(store, registry, reached)), ...unreachable],
    };
  } finally {
    await engine.stop(0);
    await Promise.all([workloads.close(), leadership.release()]);
    await store.close();
  }
}
