// A second `kubeadm init` would start a second cluster behind the same address. The right to run it is a ConfigMap,
// spelt as Cluster API spells it, which only one create can win.

import {
  type BootstrapContext,
  ConfigMap,
  type Index,
  isDeleting,
  Label,
  Machine,
  readJson,
  type Waiting,
} from "@ironherd/core/provider";
import * as z from "zod";

const KEY = "lock-information";

const lockRecord = z.object({ machineName: z.string() });

const holderOf = (lock: ConfigMap | undefined) => readJson(lock?.data?.[KEY], lockRecord)?.machineName;

const controlPlanesByCluster: Index<Machine> = ({ metadata, spec }) =>
  metadata.labels?.[Label.controlPlane] === undefined ? [] : [spec.clusterName];

const startedBy = (name: string) => ({ waitingFor: `Waiting for Machine ${name} to start the control plane` });

/** A Machine that was deleted by force goes before its instance, which may have begun to start a cluster. */
async function isInstanceLeft({ objects, read, cluster: { namespace }, machine }: BootstrapContext, name: string) {
  const ref = (await objects.get(Machine, { namespace, name: machine.name }))?.spec.infrastructureRef;
  const infra = ref && (await read?.get({ group: ref.apiGroup, kind: ref.kind }, { namespace, name }));
  return infra !== undefined && (isDeleting(infra) || infra.metadata.ownerReferences !== undefined);
}

/** Gives this Machine the right to run `kubeadm init`, unless another holds the lock or already has bootstrap data. */
export async function acquireInitLock(context: BootstrapContext): Promise<Waiting | undefined> {
  const { objects, cluster, machine } = context;
  const ref = { namespace: cluster.namespace, name: `${cluster.name}-lock` };
  const lock = await objects.fetch(ConfigMap, ref);
  // The holder is asked for by name, since it may have lost its labels.
  const name = holderOf(lock) ?? machine.name;
  const holder = name === machine.name ? undefined : await objects.fetch(Machine, { ...ref, name });
  if (holder?.spec.clusterName === cluster.name) return startedBy(name);
  if (name !== machine.name && !holder && (await isInstanceLeft(context, name)))
    return { waitingFor: `Waiting for the instance of the deleted Machine ${name} to go` };

  const selector = {
    matchLabels: { [Label.clusterName]: cluster.name },
    matchExpressions: [{ key: Label.controlPlane, operator: "Exists" as const }],
  };
  // Existing bootstrap data overrides the lock, which a restore may have lost together with the Cluster's status.
  const findStarted = async () =>
    (await objects.select(Machine, controlPlanesByCluster, cluster)).find(
      ({ metadata, spec }) => metadata.name !== machine.name && spec.bootstrap.dataSecretName !== undefined,
    );
  const query = { index: controlPlanesByCluster, bucket: cluster, selectors: [selector] };
  let started: Machine | undefined;
  await objects.confirm(Machine, query, async () => {
    started = await findStarted();
    return started ? [] : ["init"];
  });
  if (started) return startedBy(started.metadata.name);

  const data = { [KEY]: JSON.stringify({ machineName: machine.name }) };
  const metadata = { ...ref, labels: { [Label.clusterName]: cluster.name }, ownerReferences: [cluster.asOwner] };
  await (lock ? objects.patch(ConfigMap, lock, { data }) : objects.create(ConfigMap, { metadata, data }));
  return undefined;
}
