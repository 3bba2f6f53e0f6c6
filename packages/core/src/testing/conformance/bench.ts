// Runs one provider under the real engine, with in-memory stores and an accelerated clock.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { conditionOf, type HasConditions, isTrue } from "../../api/conditions.ts";
import type { Fields } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Machine } from "../../api/kinds/machine.ts";
import type { Environment } from "../../api/manifest/substitute.ts";
import { apiVersionOf, isDeleting, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { KubeObject, Manifest, ResourceType } from "../../api/object.ts";
import { type Manager, startManager } from "../../manager/manager.ts";
import { Registry } from "../../manager/registry.ts";
import { applyManifests } from "../../ops/apply/apply.ts";
import { prepareManifests } from "../../ops/apply/prepare.ts";
import { type Clock, sleep, systemClock } from "../../runtime/clock.ts";
import type { MachineContext, MachineDriver } from "../../sdk/machine.ts";
import type { PoolContext, PoolDriver } from "../../sdk/pool.ts";
import type { Provider } from "../../sdk/provider.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import { listAll, type Store } from "../../store/store.ts";

/** A cloud account that only one check uses, with room for three machines. */
export interface TestAccount {
  /** All that machines need, in the namespace `default`: an InfraCluster if there is such a kind, Secrets, hosts. */
  objects?: Manifest[];
  machineSpec: Fields;
  /** For a provider with a pool actuator. The pool must be able to have from one to three instances. */
  poolSpec?: Fields;
  /** Settings for the provider. Without them, the process's own. */
  env?: Environment;
  /** The live instances. Ask the cloud directly, because the provider is what is being tested. */
  instances(): Promise<string[]>;
  /** Whatever else a cluster could leave behind. */
  resources?(): Promise<string[]>;
  close?(): Promise<void> | void;
}

export interface TestSubject {
  provider: Provider;
  open(): Promise<TestAccount>;
  /** How much faster than real time the engine's waits pass: 20 unless set. Use 1 for a cloud that really lags. */
  speed?: number;
  /** For each wait, in real time: a minute unless set. */
  timeoutMs?: number;
}

const NAME = "conformance";
export const CLUSTER = { namespace: "default", name: NAME };

function fastClock(speed: number): Clock {
  const start = Date.now();
  return {
    now: () => Math.floor(start + (Date.now() - start) * speed),
    after: (ms, callback) => systemClock.after(ms / speed, callback),
  };
}

function manifestsFor(
  { machine, cluster, pool }: Provider,
  account: TestAccount,
  replicas: number,
  owner: ResourceType,
): Manifest[] {
  const { objects = [], machineSpec } = account;
  if (!machine) throw new Error("the provider has no machine actuator");
  const object = (type: Pick<ResourceType, "group" | "version" | "kind">, content: Fields): Manifest => ({
    apiVersion: apiVersionOf(type),
    kind: type.kind,
    metadata: CLUSTER,
    ...content,
  });
  const refTo = (named: Manifest) => ({ apiGroup: typeOf(named).group, kind: named.kind, name: named.metadata.name });
  const infra = cluster && objects.find((candidate) => sameKind(typeOf(candidate), cluster.kind));
  const templateType = { ...machine.kind, kind: `${machine.kind.kind}Template` };
  const template =
    pool && owner === MachinePool
      ? object(pool.kind, { spec: account.poolSpec })
      : object(templateType, { spec: { template: { spec: machineSpec } } });
  const spec = {
    clusterName: NAME,
    version: "v1.34.0",
    bootstrap: { dataSecretName: NAME },
    infrastructureRef: refTo(template),
  };
  return [
    ...objects,
    template,
    object({ group: "", version: "v1", kind: "Secret" }, { stringData: { value: "#cloud-config\n" } }),
    object(Cluster, { spec: { infrastructureRef: infra && refTo(infra) } }),
    object(owner, { spec: { clusterName: NAME, replicas, template: { spec } } }),
  ];
}

export class Bench {
  readonly account: TestAccount;
  readonly registry: Registry;
  readonly clock: Clock;
  /** Wraps each machine driver that is connected from now on, to inject faults. */
  wrapDriver: (driver: MachineDriver, context: MachineContext) => MachineDriver = (driver) => driver;
  wrapPoolDriver: (driver: PoolDriver) => PoolDriver = (driver) => driver;
  store!: Store;
  readonly #subject: TestSubject;
  readonly #closers: (() => Promise<unknown> | void)[] = [];
  #manager: Manager | undefined;

  private constructor(subject: TestSubject, account: TestAccount) {
    const { provider, speed = 20 } = subject;
    const { machine, pool } = provider;
    const connectPool = async (context: PoolContext) => this.wrapPoolDriver(await pool!.connect(context));
    const connect = async (context: MachineContext) => this.wrapDriver(await machine!.connect(context), context);
    this.registry = new Registry([
      { ...provider, machine: machine && { ...machine, connect }, pool: pool && { ...pool, connect: connectPool } },
    ]);
    this.account = account;
    this.clock = fastClock(speed);
    this.#subject = subject;
    this.#closers.push(() => account.close?.());
  }

  static async with(subject: TestSubject, check: (bench: Bench) => Promise<void>): Promise<void> {
    const bench = new Bench(subject, await subject.open());
    try {
      bench.store = await bench.newManagedStore();
      await check(bench);
    } finally {
      for (const close of bench.#closers.toReversed()) await close();
    }
  }

  /** Opens a store and starts a manager for it, which shares no memory or file with any other manager. */
  async newManagedStore(): Promise<Store> {
    const { registry, clock, account } = this;
    const stateDirectory = await mkdtemp(join(tmpdir(), "ironherd-conformance-"));
    const store = await openEmbeddedStore(undefined, { now: () => clock.now() });
    const manager = startManager({ store, registry, clock, stateDirectory, env: account.env, graceMs: 0 });
    this.#manager = manager;
    this.#closers.push(
      () => rm(stateDirectory, { recursive: true, force: true }),
      () => store.close(),
      () => manager.stop(),
    );
    return store;
  }

  async list<T extends KubeObject>(type: ResourceType<T>): Promise<T[]> {
    return (await listAll(this.store, type)).items;
  }

  async declare(replicas: number, owner: ResourceType = MachineDeployment): Promise<void> {
    const text = manifestsFor(this.#subject.provider, this.account, replicas, owner)
      .map((object) => JSON.stringify(object))
      .join("\n---\n");
    const prepared = await prepareManifests([{ name: "the test's objects", text }], this);
    for await (const _ of applyManifests(this.store, prepared));
  }

  async scale(replicas: number): Promise<void> {
    await this.store.patch(MachineDeployment, CLUSTER, { spec: { replicas } });
  }

  /** Waits for this many Machines, each with a running instance, and returns their provider IDs. */
  async running(replicas: number): Promise<string[]> {
    const isUp = (machine: Machine) => isTrue(machine, "InfrastructureReady") && !isDeleting(machine);
    await this.until(`${replicas} running Machines`, async () => {
      const machines = await this.list(Machine);
      return machines.length === replicas && machines.every(isUp);
    });
    return (await this.list(Machine)).map(({ spec }) => spec.providerID ?? "").toSorted();
  }

  async deleteCluster(): Promise<void> {
    await this.store.delete(Cluster, CLUSTER);
    await this.until("the Cluster to be deleted", async () => (await this.list(Cluster)).length === 0);
  }

  /** Waits for `ms` on the engine's clock, and then until the manager is idle. */
  async idleAfter(ms: number): Promise<void> {
    await sleep(this.clock, ms);
    await this.until("the manager to become idle", async () => this.#manager?.idle === true);
  }

  async until(what: string, condition: () => Promise<boolean>): Promise<void> {
    const deadline = Date.now() + (this.#subject.timeoutMs ?? 60_000);
    while (!(await condition())) {
      if (Date.now() > deadline)
        throw new Error([`timed out waiting for ${what}`, ...(await this.#notReadyMessages())].join("\n  "));
      await sleep(systemClock, 10);
    }
  }

  async #notReadyMessages(): Promise<string[]> {
    const lists = await Promise.all(this.#subject.provider.kinds.map((kind) => this.list(kind)));
    return lists.flat().flatMap((object) => {
      const { status, message } = conditionOf(object as HasConditions, "Ready") ?? {};
      return message && status !== "True" ? [`${titleOf(object)}: ${message}`] : [];
    });
  }
}
