// A second `kubeadm init` would start a second cluster behind the same address. The right to run it is a ConfigMap,
// spelt as Cluster API spells it, which only one create can win.

import { type BootstrapContext, ConfigMap, Label, Machine, readJson } from "@ironherd/core/provider";
import * as z from "zod";

const KEY = "lock-information";

const lockRecord = z.object({ machineName: z.string() });

const holderOf = (lock: ConfigMap | undefined) => readJson(lock?.data?.[KEY], lockRecord)?.machineName;

/**
 * Returns the Machine that may run `kubeadm init`: this one, unless another holds the lock or already has bootstrap
 * data.
 */
export async function acquireInitLock({ objects, cluster, machine }: BootstrapContext): Promise<string> {
  const ref = { namespace: cluster.namespace, name: `${cluster.name}-lock` };
  const lock = await objects.fetch(ConfigMap, ref);
  // The holder is asked for by name, since it may have lost its labels.
  const name = holderOf(lock) ?? machine.name;
  const holder = name === machine.name ? undefined : await objects.fetch(Machine, { ...ref, name });
  if (holder?.spec.clusterName === cluster.name) return name;

  const selector = {
    matchLabels: { [Label.clusterName]: cluster.name },
    matchExpressions: [{ key: Label.controlPlane, operator: "Exists" as const }],
  };
  const peers = await objects.fetchAll(Machine, { namespace: cluster.namespace, selector });
  // Existing bootstrap data overrides the lock, which a restore may have lost together with the Cluster's status.
  const started = peers.find(
    ({ metadata, spec }) =>
      spec.clusterName === cluster.name &&
      metadata.name !== machine.name &&
      spec.bootstrap.dataSecretName !== undefined,
  );
  if (started) return started.metadata.name;

  const data = { [KEY]: JSON.stringify({ machineName: machine.name }) };
  const metadata = { ...ref, labels: { [Label.clusterName]: cluster.name }, ownerReferences: [cluster.asOwner] };
  await (lock ? objects.patch(ConfigMap, lock, { data }) : objects.create(ConfigMap, { metadata, data }));
  return machine.name;
}
