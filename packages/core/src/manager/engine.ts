// Wires every controller to one store.

import { setMaxListeners } from "node:events";
import { Machine } from "../api/kinds/machine.ts";
import type { Environment } from "../api/manifest/substitute.ts";
import type { KubeObject, ObjectRef } from "../api/object.ts";
import { addonController } from "../controllers/addons/controller.ts";
import { bootstrapController } from "../controllers/bootstrap/controller.ts";
import { clusterController } from "../controllers/cluster/controller.ts";
import { controlPlaneController } from "../controllers/control-plane/controller.ts";
import { credentialsController } from "../controllers/credentials/controller.ts";
import { startReleaseQueue, userKindsOf } from "../controllers/credentials/release.ts";
import { healthCheckController } from "../controllers/health-check/controller.ts";
import { infraClusterController } from "../controllers/infra-cluster/controller.ts";
import { capacityController } from "../controllers/infra-machine/capacity.ts";
import { infraMachineController } from "../controllers/infra-machine/controller.ts";
import { infraPoolController } from "../controllers/infra-pool/controller.ts";
import { machineDeploymentController } from "../controllers/machine-deployment/controller.ts";
import { machinePoolController } from "../controllers/machine-pool/controller.ts";
import { machineSetController } from "../controllers/machine-set/controller.ts";
import { machineController } from "../controllers/machine/controller.ts";
import { Workloads } from "../controllers/shared/workloads.ts";
import { readCloudFacts } from "../modules/hosted/cloud-config/cluster.ts";
import { cloudConfigDelivery } from "../modules/hosted/cloud-config/delivery.ts";
import { hostedClusterController } from "../modules/hosted/cluster-controller.ts";
import { externalInfraController } from "../modules/hosted/external-infra.ts";
import { nodePoolController } from "../modules/hosted/pool-controller.ts";
import { ipamControllers } from "../modules/ipam/module.ts";
import { classController } from "../modules/topology/class-controller.ts";
import { topologyController } from "../modules/topology/controller.ts";
import { Cache, isWatchedByNamespace } from "../runtime/cache.ts";
import { childOf, type Clock, systemClock } from "../runtime/clock.ts";
import { type Controller, startController } from "../runtime/controller.ts";
import type { Leadership } from "../runtime/leader-election.ts";
import { type Logger, silentLogger } from "../runtime/logger.ts";
import type { Headcount, Inventory, Metrics } from "../runtime/metrics.ts";
import { RESTMapper } from "../runtime/rest-mapper.ts";
import { createEnvironment, type ProviderEnvironment } from "../sdk/context.ts";
import { isActuator } from "../sdk/control-plane.ts";
import type { KindRegistry, Provider } from "../sdk/provider.ts";
import type { Reach } from "../sdk/workload.ts";
import { userStateDirectory } from "../store/open.ts";
import type { Store } from "../store/store.ts";
import { shardedCache } from "./sharded-cache.ts";

export interface EngineOptions {
  store: Store;
  registry: KindRegistry;
  /** Act on these clusters and no others. */
  clusters?: readonly ObjectRef[];
  /** Act on this namespace and no other. */
  namespace?: string;
  /** Act only on the clusters whose label `cluster.x-k8s.io/watch-filter` has this value. */
  watchFilter?: string;
  metrics?: Metrics;
  /** What providers read their settings from: the process's own unless set. */
  env?: Environment;
  /** Where providers may keep files: the user's state folder unless set. */
  stateDirectory?: string;
  clock?: Clock;
  log?: Logger;
}

export interface Engine {
  /** No reconcile is running or due. */
  readonly idle: boolean;
  /** @internal */
  readonly cache: Cache;
  headcount(): Headcount[];
  inventory(): Inventory;
  /** Waits for running reconciles to end, and aborts their calls after `graceMs`. */
  stop(graceMs: number): Promise<void>;
}

/** Keeps an engine's writes from clouds and workload clusters. Its store must be a copy too. */
export interface DryRun {
  intercept: NonNullable<ProviderEnvironment["intercept"]>;
  workloads(host: ProviderEnvironment): Workloads;
}

export function environmentFor(options: Omit<EngineOptions, "store" | "registry">, dryRun?: Pick<DryRun, "intercept">) {
  const { env = process.env, clock = systemClock, log = silentLogger } = options;
  const stateDirectory = options.stateDirectory ?? userStateDirectory(env);
  return createEnvironment({
    env,
    clock,
    log,
    stateDirectory,
    intercept: dryRun?.intercept,
    countCall: options.metrics?.call,
  });
}

function controllersFor(registry: KindRegistry, host: ProviderEnvironment, workloads: Workloads): Controller[] {
  const reach: Reach = {
    workloadOf: (ctx, cluster) => workloads.of(ctx, cluster),
    cloudOf: (ctx, cluster) => readCloudFacts(ctx, registry, cluster),
  };
  const ofProvider = (provider: Provider) => [
    provider.cluster && infraClusterController(provider.cluster, host),
    provider.machine && infraMachineController(provider.machine, registry, host),
    provider.pool && infraPoolController(provider.pool, registry, host),
    capacityController(provider, registry, host),
    provider.bootstrap && bootstrapController(provider.bootstrap, host, reach),
    isActuator(provider.controlPlane) && controlPlaneController(provider.controlPlane, registry, reach, host),
    ...(provider.controllers?.(host, registry) ?? []),
  ];
  return [
    workloads.controller,
    clusterController(registry, workloads),
    addonController(workloads),
    machineDeploymentController(),
    machineSetController(registry),
    machineController(registry, workloads),
    machinePoolController(registry, workloads),
    healthCheckController(workloads),
    classController(),
    topologyController(registry, host),
    hostedClusterController(registry),
    nodePoolController(registry),
    externalInfraController(registry),
    cloudConfigDelivery(registry, workloads),
    ...ipamControllers(),
    ...registry.providers.flatMap(ofProvider).filter((controller) => !!controller),
  ];
}

function headcountOf(machines: readonly Machine[]): Headcount[] {
  const counts = new Map<string, Headcount>();
  for (const { metadata, spec, status } of machines) {
    const [namespace, cluster, phase] = [metadata.namespace ?? "", spec.clusterName, status?.phase ?? "Pending"];
    const key = [namespace, cluster, phase].join("/");
    counts.set(key, { namespace, cluster, phase, machines: (counts.get(key)?.machines ?? 0) + 1 });
  }
  return [...counts.values()];
}

/** Wraps a store so that the lease is checked before each call. */
const fenced = (store: Store, checkLease: () => void): Store =>
  new Proxy(store, {
    get(_, name) {
      const member: unknown = Reflect.get(store, name);
      if (typeof member !== "function") return member;
      return (...args: unknown[]): unknown => (checkLease(), member.apply(store, args));
    },
  });

/** The caller must hold the lease. Losing it aborts every call at once. */
export function startEngine(options: EngineOptions, leadership: Leadership, dryRun?: DryRun): Engine {
  const { registry, clusters, namespace, watchFilter, metrics } = options;
  const store = fenced(options.store, leadership.check);
  const host = environmentFor(options, dryRun);
  const { clock, log } = host;
  const { controller: calls, unlink } = childOf(leadership.lost);
  setMaxListeners(0, calls.signal);

  // Each term of leadership starts a new cache, so that its first lists include all that the previous leader wrote.
  const byNamespace = clusters ? isWatchedByNamespace(store, clusters) : namespace !== undefined;
  const { holder } = leadership;
  const { cache, labelShard } =
    watchFilter === undefined || holder === undefined
      ? { cache: new Cache({ store, clock, log, byNamespace }), labelShard: undefined }
      : shardedCache(registry, { store, clock, log, signal: calls.signal, holder, shard: { namespace, watchFilter } });
  const runtime = {
    cache,
    types: new RESTMapper(store, clock, registry.kinds),
    clock,
    log,
    clusterOf: (object: KubeObject) => registry.clusterOf(object),
    clusters,
    namespace,
    watchFilter,
    labelShard,
    metrics,
    signal: calls.signal,
    checkLease: leadership.check,
  };
  const releases = startReleaseQueue(registry, runtime);
  const controllers = [
    ...controllersFor(registry, host, dryRun?.workloads(host) ?? new Workloads(registry, host)),
    ...userKindsOf(registry).map((type) => credentialsController(type, registry, (secret) => releases.add(secret))),
  ];
  const running = controllers.map((controller) => startController(controller, runtime));

  return {
    cache,
    get idle() {
      return releases.idle && labelShard?.idle !== false && running.every(({ idle }) => idle);
    },
    headcount: () =>
      headcountOf(running[controllers.findIndex(({ type }) => type === Machine)]!.objects() as Machine[]),
    inventory() {
      const queueDepths: Inventory["queueDepths"] = {};
      for (const [index, { name }] of controllers.entries())
        queueDepths[name] = (queueDepths[name] ?? 0) + running[index]!.queueDepth;
      return { objects: [...new Set(running.flatMap((controller) => controller.objects()))], queueDepths };
    },
    async stop(graceMs) {
      const abort = () => {
        calls.abort(new Error("the manager is stopping"));
        cache.stop();
      };
      const cancel = clock.after(graceMs, abort);
      await Promise.all([...running, releases, labelShard].map(async (controller) => controller?.stop()));
      cancel();
      abort();
      unlink();
      for (const controller of controllers) await controller.close?.();
      await host.close();
    },
  };
}
