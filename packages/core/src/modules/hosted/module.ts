// The hosted kinds, and what the rest of core needs to know of them.

import { conditionOf, isFalse } from "../../api/conditions.ts";
import { applyMergePatch, valueAt } from "../../api/json.ts";
import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { namedReference, typedReference } from "../../api/kinds/core.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { Annotation, annotationOf, beside, isDeleting, keyOf, labelOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { isUnseen, UNSEEN } from "../../reconciler/status.ts";
import { defineHooks, type Module } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { expandCluster, pausedWithCluster } from "./cluster.ts";
import { credentialsCopyName } from "./copies.ts";
import { derivedMeta, desiredSecret, invalid } from "./derived.ts";
import { ExternalInfraCluster, HostedCluster, hostedClusterOf, targetOf } from "./kinds/hosted-cluster.ts";
import { changedFacts, fixedFactsOf, Infrastructure } from "./kinds/infrastructure.ts";
import { NodePool, pauseEndOf } from "./kinds/node-pool.ts";
import { withPlatforms } from "./kinds/platform.ts";
import { HOSTED_FINALIZER, HostedAnnotation, HostedLabel } from "./names.ts";
import { designPool, expandPool, poolMeta } from "./pool.ts";
import { providerViews } from "./provider-view.ts";

const secretsAt = (object: KubeObject, ...fields: string[]) =>
  fields.flatMap((field) => namedReference(object, Secret, "spec", ...field.split("."), "name"));

/** Returns why the object's derived objects are not up to date yet. */
function pendingOf(object: HostedCluster | NodePool): string | undefined {
  if (isDeleting(object)) return "it is being deleted";
  if (isUnseen(object)) return UNSEEN;
  return isFalse(object, "ValidConfiguration") ? conditionOf(object, "ValidConfiguration")?.message : undefined;
}

const clusterHooks = defineHooks(HostedCluster, {
  role: "cluster",
  partOf: HostedCluster,
  finalizer: HOSTED_FINALIZER,
  references: (hosted) => [
    ...secretsAt(hosted, "credentials", "kubeconfig", "pullSecret", "sshKey"),
    ...secretsAt(hosted, "ignitionEndpoint.ca", "ignitionEndpoint.token"),
    ...namedReference(hosted, ConfigMap, "spec", "cloudConfig", "name"),
  ],
  pausedBy: pausedWithCluster,
  target: ({ metadata }) => targetOf(metadata),
  async expand(hosted, read) {
    // No machine depends on the copy of the credentials, but `doctor` needs it to check a cluster that is yet to be made.
    const source = hosted.spec.credentials && (await read.get(Secret, beside(hosted, hosted.spec.credentials.name)));
    const copy = derivedMeta(hosted.metadata, credentialsCopyName(hosted.metadata.name));
    return [...expandCluster(hosted), ...(source ? [desiredSecret(copy, source.data)] : [])];
  },
  describe: async (hosted) => ({ pending: pendingOf(hosted) }),
  apply: {
    // Annotates a target namespace that the same input creates, such as for hosts, so that the cluster may use it.
    namespaceAnnotations: ({ metadata }, namespace) =>
      targetOf(metadata).namespace === namespace ? { [HostedAnnotation.hostedCluster]: keyOf(metadata) } : undefined,
  },
  move: { pauseAnnotation: () => Annotation.paused, reportsPause: () => true },
});

const poolHooks = (registry: KindRegistry) =>
  defineHooks(NodePool, {
    role: "pool",
    partOf: HostedCluster,
    finalizer: HOSTED_FINALIZER,
    references: (pool) => [
      ...namedReference(pool, HostedCluster, "spec", "clusterName"),
      ...secretsAt(pool, "bootstrap.ignition"),
      ...typedReference(pool, "spec", "bootstrap", "configRef"),
    ],
    pausedBy: pausedWithCluster,
    target: (pool) => poolMeta(pool),
    async expand(pool, read) {
      const hosted = await read.get(HostedCluster, beside(pool, pool.spec.clusterName));
      if (!hosted || isDeleting(hosted)) return invalid("Its HostedCluster is being deleted");
      const design = await designPool(read, registry, pool, hosted);
      const heldBy = pauseEndOf(pool) > read.now() ? "nothing happens until spec.pausedUntil ends" : undefined;
      const all = expandPool(pool, design, await read.get(MachineDeployment, poolMeta(pool)));
      return all.map((desired) => ({ ...desired, heldBy }));
    },
    async describe(pool, read) {
      if (isFalse(pool, "ReconciliationActive") && !isUnseen(pool))
        return { held: conditionOf(pool, "ReconciliationActive")?.message };
      const own = await read.get(MachineDeployment, poolMeta(pool));
      const caughtUp = own && annotationOf(own, HostedAnnotation.poolGeneration) === String(pool.metadata.generation);
      return { pending: pendingOf(pool) ?? (caughtUp ? undefined : UNSEEN) };
    },
    rollout: {
      isPaused: (pool, now) => pauseEndOf(pool) > now,
      patch: (paused) => ({ pausedUntil: paused ? "true" : null }),
    },
    // Setting `autoScaling` clears `replicas`. The autoscaler writes to the MachineDeployment, so nothing is lost.
    apply: {
      clears: (manifest) => (valueAt(manifest, ["spec", "autoScaling"]) ? { spec: { replicas: null } } : undefined),
    },
    move: { reportsPause: () => true },
  });

const coreKindHooks = [
  defineHooks(Cluster, {
    essentials: { annotations: [HostedAnnotation.hostedCluster], labels: [HostedLabel.hostedCluster] },
    sourceOf(cluster) {
      const ref = hostedClusterOf(recovered(cluster));
      return ref && { ...ref, group: HostedCluster.group, kind: HostedCluster.kind };
    },
  }),
  defineHooks(MachineDeployment, {
    sourceOf(deployment) {
      const name = labelOf(deployment, HostedLabel.nodePool);
      return name === undefined ? undefined : { name, group: NodePool.group, kind: NodePool.kind };
    },
  }),
];

const infrastructureHooks = defineHooks(Infrastructure, {
  apply: {
    whenMissing: 'needs "--provider cloud-config"',
    statusProblems(before, status) {
      const [was, will] = [fixedFactsOf(before), fixedFactsOf(applyMergePatch(before, { status }) as Infrastructure)];
      return changedFacts(was, will).map((fact) => ({
        path: ["status", fact],
        message: `cannot be changed; it is ${was[fact]}`,
      }));
    },
  },
});

export function hostedModule(registry: KindRegistry): Module {
  const platforms = registry.providers.flatMap(({ platform }) => platform ?? []);
  const ofClusters = platforms.map((platform) => ({ ...platform, settings: platform.clusterSettings }));
  const ofPools = platforms.map((platform) => ({ ...platform, settings: platform.poolSettings }));
  const infraHooks = defineHooks(ExternalInfraCluster, {
    role: "infraCluster",
    holdsCredentials: true,
    references: (infra) => secretsAt(infra, "credentials"),
    providerView: providerViews(registry),
    move: { reportsPause: () => true },
  });
  return {
    kinds: [
      withPlatforms(HostedCluster, ofClusters),
      withPlatforms(NodePool, ofPools),
      withPlatforms(ExternalInfraCluster, ofClusters),
    ],
    hooks: [clusterHooks, poolHooks(registry), infraHooks, infrastructureHooks, ...coreKindHooks],
  };
}
