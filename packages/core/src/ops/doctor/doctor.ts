// Checks the store and its manager, and asks each provider to check its cloud.

import { kindOfClone, type TemplateObject } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { valueAt } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { isControlPlane, type Machine } from "../../api/kinds/machine.ts";
import { desiredReplicas } from "../../api/kinds/pool.ts";
import { beside, typeOf } from "../../api/meta.ts";
import { reference, type TypedReference } from "../../api/schema.ts";
import { validateSpec } from "../../api/validate.ts";
import { type EngineOptions, environmentFor } from "../../manager/engine.ts";
import { checkInstallation } from "../../manager/installation.ts";
import { clusterFacts } from "../../reconciler/pause.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { Check, Demand, DoctorCluster } from "../../sdk/doctor.ts";
import type { KindRegistry, Provider } from "../../sdk/provider.ts";
import { listAll } from "../../store/store.ts";
import type { Prepared } from "../apply/prepare.ts";
import { type ClusterSnapshot, type Observer, observing, poolsOf } from "../describe/snapshot.ts";
import { storeWith } from "../plan/overlay-store.ts";
import { checkFields } from "./gaps.ts";
import { checkHolds, checkJournals } from "./holds.ts";
import { checkTemplates } from "./templates.ts";

export interface DoctorOptions extends Omit<EngineOptions, "clusters"> {
  /** Check the store as it would be with these manifests, and only the clusters that they name. */
  prepared?: Prepared;
}

const TIMEOUT_MS = 120_000;

const launched = (machines: readonly Machine[]) => machines.filter(({ spec }) => spec.providerID).length;

/** Each InfraMachine or template that the cluster's machines are made from, and how many are still to be launched. */
function* templatesOf(snapshot: ClusterSnapshot): Generator<[TypedReference, number]> {
  const { controlPlane, machines } = snapshot;
  const { pools, loose } = poolsOf(snapshot);
  const declared = valueAt(controlPlane, ["spec", "machineTemplate", "spec", "infrastructureRef"]);
  const template = reference.safeParse(declared).data;
  if (template) yield [template, (controlPlane?.spec?.replicas ?? 1) - launched(machines.filter(isControlPlane))];
  for (const { pool, machines: own } of pools)
    yield [pool.spec.template.spec.infrastructureRef, desiredReplicas(pool) - launched(own)];
  for (const machine of loose)
    if (!(template && isControlPlane(machine))) yield [machine.spec.infrastructureRef, 1 - launched([machine])];
}

async function demandOf(observer: Observer, { machine }: Provider, snapshot: ClusterSnapshot): Promise<Demand[]> {
  const demand: Demand[] = [];
  for (const [{ apiGroup: group, kind, name }, toLaunch] of templatesOf(snapshot)) {
    if (kindOfClone(kind) !== machine?.kind.kind) continue;
    const object = await observer.read.get<TemplateObject>({ group, kind }, beside(snapshot.cluster, name));
    const declared = kind === machine.kind.kind ? object?.spec : object?.spec?.template?.spec;
    const spec = object && validateSpec(machine.kind, { metadata: object.metadata, spec: declared }).value;
    if (spec !== undefined) demand.push({ spec, toLaunch: Math.max(toLaunch, 0) });
  }
  return demand;
}

async function clustersOf(observer: Observer, registry: KindRegistry, provider: Provider, all: ClusterSnapshot[]) {
  const clusters: DoctorCluster[] = [];
  for (const snapshot of all) {
    const infraCluster = snapshot.providerInfra;
    if (!infraCluster || registry.providerOf(typeOf(infraCluster)) !== provider) continue;
    const demand = await demandOf(observer, provider, snapshot);
    clusters.push({ cluster: clusterFacts(snapshot.cluster), infraCluster, demand });
  }
  return clusters;
}

/** Changes nothing. It calls `onCheck` as soon as each check is done. */
export async function runDoctor(options: DoctorOptions, onCheck: (check: Check) => void): Promise<void> {
  const { registry, namespace, prepared } = options;
  for (const check of await checkInstallation(options.store, registry)) onCheck(check);
  for (const check of await checkJournals(options.store, registry, namespace)) onCheck(check);

  const store = await storeWith(options, prepared);
  for (const check of await checkFields(store, registry, namespace)) onCheck(check);
  for (const check of await checkTemplates(store, registry, namespace)) onCheck(check);
  const host = environmentFor(options);
  await observing({ ...options, store }, async (observer) => {
    const refs = prepared?.clusters ?? (await listAll(store, Cluster, { namespace })).items.map((one) => one.metadata);
    const snapshots = (await Promise.all(refs.map((ref) => observer.snapshot(ref)))).filter((one) => one !== undefined);
    for (const check of snapshots.flatMap(checkHolds)) onCheck(check);

    for (const provider of registry.providers) {
      await withTimeout(host.clock, TIMEOUT_MS, undefined, async (signal) => {
        const clusters = await clustersOf(observer, registry, provider, snapshots);
        const context = { host, log: host.log, signal, objects: observer.objects, namespace, clusters };
        // Templates that are alike give the same finding.
        const said = new Set<string>();
        for await (const check of provider.doctor?.(context) ?? []) {
          if (!said.has(JSON.stringify(check))) onCheck(check);
          said.add(JSON.stringify(check));
        }
      }).catch((error: unknown) =>
        onCheck({ subject: `provider ${provider.name}`, result: "failed", message: messageOf(error) }),
      );
    }
  }).finally(() => host.close());
}
