// Object metadata: the well-known labels, annotations and finalizers, and the functions that read it.

import type { DraftMeta, GroupKind, KubeObject, Manifest, ObjectRef, OwnerReference } from "./object.ts";

export const CLUSTER_API = "cluster.x-k8s.io";
export const INFRASTRUCTURE_API = "infrastructure.cluster.x-k8s.io";
export const BOOTSTRAP_API = "bootstrap.cluster.x-k8s.io";
export const CONTROL_PLANE_API = "controlplane.cluster.x-k8s.io";
export const ADDONS_API = "addons.cluster.x-k8s.io";
export const IPAM_API = "ipam.cluster.x-k8s.io";
export const IRONHERD_API = "ironherd.io";

/** The type of the Secrets that are made for a cluster. */
export const CLUSTER_SECRET = "cluster.x-k8s.io/secret";

export const Label = {
  clusterName: "cluster.x-k8s.io/cluster-name",
  controlPlane: "cluster.x-k8s.io/control-plane",
  controlPlaneName: "cluster.x-k8s.io/control-plane-name",
  deploymentName: "cluster.x-k8s.io/deployment-name",
  setName: "cluster.x-k8s.io/set-name",
  poolName: "cluster.x-k8s.io/pool-name",
  templateHash: "machine-template-hash",
  drain: "cluster.x-k8s.io/drain",
  provider: "cluster.x-k8s.io/provider",
  watchFilter: "cluster.x-k8s.io/watch-filter",
  /** On the objects that a ClusterClass has made. */
  topologyOwned: "topology.cluster.x-k8s.io/owned",
  /** The name that a MachineDeployment has in its Cluster's `spec.topology`. */
  topologyName: "topology.cluster.x-k8s.io/deployment-name",
  /** The same for a MachinePool. */
  topologyPoolName: "topology.cluster.x-k8s.io/pool-name",
  clusterctl: "clusterctl.cluster.x-k8s.io",
  managedBy: "app.kubernetes.io/managed-by",
  partOf: "app.kubernetes.io/part-of",
  /** On an IPAddressClaim: the identity of the object that made it. Unlike an owner, it survives every kind of backup. */
  claimant: "ironherd.io/claimant",
  /** On a Secret with the finalizer of this name, since no list can select by finalizer. */
  credentials: "ironherd.io/credentials",
  /** On a cluster's Lease: the name of the Lease of the shard that holds it, or held it last. */
  shard: "ironherd.io/shard",
} as const;

export const MANAGED_BY_IRONHERD = "ironherd";

export const Annotation = {
  paused: "cluster.x-k8s.io/paused",
  managedBy: "cluster.x-k8s.io/managed-by",
  deleteMachine: "cluster.x-k8s.io/delete-machine",
  remediateMachine: "cluster.x-k8s.io/remediate-machine",
  skipRemediation: "cluster.x-k8s.io/skip-remediation",
  disableMachineCreate: "cluster.x-k8s.io/disable-machine-create",
  clonedFromName: "cluster.x-k8s.io/cloned-from-name",
  clonedFromGroupKind: "cluster.x-k8s.io/cloned-from-groupkind",
  minSize: "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size",
  maxSize: "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
  replicasManagedBy: "cluster.x-k8s.io/replicas-managed-by",
  skipPreflight: "machineset.cluster.x-k8s.io/skip-preflight-checks",
  revision: "machinedeployment.clusters.x-k8s.io/revision",
  desiredReplicas: "machinedeployment.clusters.x-k8s.io/desired-replicas",
  maxReplicas: "machinedeployment.clusters.x-k8s.io/max-replicas",
  excludeDraining: "machine.cluster.x-k8s.io/exclude-node-draining",
  excludeVolumeWait: "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach",
  preDrainHook: "pre-drain.delete.hook.machine.cluster.x-k8s.io",
  preTerminateHook: "pre-terminate.delete.hook.machine.cluster.x-k8s.io",
  lastApplied: "kubectl.kubernetes.io/last-applied-configuration",

  /** The value of the ownership tag on every cloud resource that belongs to the object. */
  identity: "ironherd.io/identity",
  /** Where, when and with what a create was sent. */
  launch: "ironherd.io/launch",
  /** Set to "true" on a `managed-by` InfraCluster by authors who cannot write its status. */
  ready: "ironherd.io/ready",
  /** On a Machine: the templates from which its infrastructure and bootstrap objects are made. */
  infrastructureTemplate: "ironherd.io/infrastructure-template",
  bootstrapTemplate: "ironherd.io/bootstrap-template",
  /** The creation time in the first store of an object that has moved since. */
  createdAt: "ironherd.io/created-at",
  /**
   * On an owner: `<digest of namespace and name>/<UID>`, or `…/restored` while it waits for its children. Another UID
   * shows a restore, and another digest copied YAML.
   */
  claimedAs: "ironherd.io/claimed-as",
  /** On an object that its owner adopted. On a Machine it is "pending" until its instance has been looked up. */
  adopted: "ironherd.io/adopted",
  /** On a control plane: the identity of the Cluster that it initialized. Unlike the status, it survives a restore. */
  initialized: "ironherd.io/initialized",
  /** On a MachineDeployment: its latest revisions, for `rollout undo`. */
  revisions: "ironherd.io/revisions",
  /** Who paused the object with a command, and when. */
  pausedBy: "ironherd.io/paused-by",
  /** On a MachineSet: the `rollout.after` for which it was made. */
  rolloutAfter: "ironherd.io/rollout-after",
  /** Set to "true" on a pool without a failure domain, to spread it over those of its cluster. */
  spread: "ironherd.io/spread-failure-domains",
  /** On a MachineHealthCheck: how many repairs in a row have not helped, and when the last began. */
  repairs: "ironherd.io/repairs",
  /** On a request for external repair: it has not helped, so the Machine's owner is to replace it. */
  repairFailed: "ironherd.io/repair-failed",
  /** The label and annotation keys that were propagated from the owner, so that they can be removed again. */
  propagated: "ironherd.io/propagated",
  /** What an unfinished move has done to the object, so that it can be undone. */
  move: "ironherd.io/move",
  /** On a Cluster in a backup: the format, whether the user had paused it, and what was saved. */
  backup: "ironherd.io/backup",
  /** On the embedded store's namespace `default`: the file in which the store was last opened. */
  storeFile: "ironherd.io/store-file",
  /** The credentials Secrets that the object keeps from being deleted. */
  holds: "ironherd.io/holds",
  /** On a Machine: labels of any domain for its Node, as `key=value,key=value`. */
  nodeLabels: "ironherd.io/node-labels",
  /** On a Cluster: its cloud config, as `configmap/key`. Empty for the provider's part alone. */
  cloudConfig: "ironherd.io/cloud-config",
  /** Details of the version that the object was converted from, which its present version cannot express. */
  conversion: "ironherd.io/conversion",
  /** On a MachinePool's bootstrap Secret: from what and when its data was generated. */
  generated: "ironherd.io/generated",
  /** On an IPAddressClaim: the address that it has been given. */
  address: "ironherd.io/address",
  /** On an address pool: the allocations that are under way, and how many there are in all. */
  allocations: "ironherd.io/allocations",
  /** On a manager's Lease: the shard that it covers. */
  share: "ironherd.io/share",
  /** On a cluster's Lease: the kind, namespace and name of the cluster. */
  leased: "ironherd.io/cluster",
} as const;

export const NodeAnnotation = {
  machine: "cluster.x-k8s.io/machine",
  clusterName: "cluster.x-k8s.io/cluster-name",
  clusterNamespace: "cluster.x-k8s.io/cluster-namespace",
  ownerKind: "cluster.x-k8s.io/owner-kind",
  ownerName: "cluster.x-k8s.io/owner-name",
  labelsFromMachine: "cluster.x-k8s.io/labels-from-machine",
  annotationsFromMachine: "cluster.x-k8s.io/annotations-from-machine",
  taintsFromMachine: "cluster.x-k8s.io/taints-from-machine",
} as const;

export const Finalizer = {
  cluster: "cluster.cluster.x-k8s.io",
  machine: "machine.cluster.x-k8s.io",
  machineSet: "cluster.x-k8s.io/machineset",
  machineDeployment: "cluster.x-k8s.io/machinedeployment",
  machinePool: "machinepool.cluster.x-k8s.io",
  /** On an IPAddressClaim, while a machine may use its address. */
  addressInUse: "ironherd.io/address-in-use",
  /** On a credentials Secret, and on each object that uses one. */
  credentials: "ironherd.io/credentials",
  resourceSet: ADDONS_API,
  /** Kubernetes' own, present while `--cascade=orphan` removes the owner references of an object's dependants. */
  orphan: "orphan",
} as const;

export const infrastructureFinalizer = (kind: string) => `${kind.toLowerCase()}.${INFRASTRUCTURE_API}`;

export const kubeconfigSecretName = (cluster: string) => `${cluster}-kubeconfig`;

export const MAX_LABEL_LENGTH = 63;

/** A name as a label value. One that is too long becomes a hash, spelt as upstream spells it. */
export function nameAsLabel(name: string): string {
  if (name.length <= MAX_LABEL_LENGTH) return name;
  const fnv1a = Buffer.from(name).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5);
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(fnv1a);
  return `hash_${bytes.toString("base64url")}_z`;
}

export const apiVersionOf = ({ group, version }: { group: string; version: string }) =>
  group ? `${group}/${version}` : version;

export function typeOf({ apiVersion, kind }: { apiVersion: string; kind: string }) {
  const slash = apiVersion.indexOf("/");
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1), kind };
}

/** `Machine.cluster.x-k8s.io`, or `Secret`. */
export const qualifiedKind = ({ group, kind }: GroupKind) => (group ? `${kind}.${group}` : kind);

export const sameKind = (a: GroupKind, b: GroupKind) => a.kind === b.kind && a.group === b.group;

export const keyOf = ({ namespace, name }: ObjectRef) => (namespace ? `${namespace}/${name}` : name);

/** Identifies an object in every store, unlike its UID. */
export const qualifiedKey = (kind: GroupKind, ref: ObjectRef) => `${qualifiedKind(kind)} ${keyOf(ref)}`;

export function refOf(key: string): ObjectRef {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** How messages name an object: `Machine default/web-1`. */
export const titleOf = (object: { kind: string; metadata: ObjectRef }) => `${object.kind} ${keyOf(object.metadata)}`;

/** The object called `name` in the same namespace. */
export const beside = (object: { metadata: ObjectRef }, name: string): ObjectRef => ({
  namespace: object.metadata.namespace,
  name,
});

export const isDeleting = (object: KubeObject) => object.metadata.deletionTimestamp !== undefined;

export const labelOf = (object: { metadata: DraftMeta }, name: string) => object.metadata.labels?.[name];

export const annotationOf = (object: { metadata: DraftMeta }, name: string) => object.metadata.annotations?.[name];

/** Cluster API's flag annotations count by their presence, whatever their value. */
export const hasAnnotation = (object: { metadata: DraftMeta }, name: string) =>
  annotationOf(object, name) !== undefined;

export const hasFinalizer = (object: KubeObject, name: string) => object.metadata.finalizers?.includes(name) ?? false;

export const controllerOf = (object: KubeObject) => object.metadata.ownerReferences?.find((owner) => owner.controller);

export const ownerOf = (object: KubeObject, kind: GroupKind) =>
  object.metadata.ownerReferences?.find((owner) => sameKind(typeOf(owner), kind));

export const ownedBy = ({ apiVersion, kind, metadata }: KubeObject): OwnerReference => ({
  apiVersion,
  kind,
  name: metadata.name,
  uid: metadata.uid,
});

export const controlledBy = (owner: KubeObject): OwnerReference => ({
  ...ownedBy(owner),
  controller: true,
  blockOwnerDeletion: true,
});

/** Resource versions of one kind are comparable: decimal integers without leading zeros. */
export const isNewer = (a: string, b: string) => (a.length === b.length ? a > b : a.length > b.length);

/** Kubernetes keeps times to the second. */
export const timestamp = (ms: number) => `${new Date(ms).toISOString().slice(0, 19)}Z`;

/** When the object was first created, in whichever store that was. */
export const createdAt = (object: KubeObject) =>
  Date.parse(annotationOf(object, Annotation.createdAt) ?? "") || Date.parse(object.metadata.creationTimestamp);

/** Compares by code point, so that no order depends on the locale. */
export const compareText = (a: string, b: string) => (a < b ? -1 : Number(a > b));

export const byName = (a: KubeObject, b: KubeObject) => compareText(a.metadata.name, b.metadata.name);

export const oldestFirst = (a: KubeObject, b: KubeObject) => createdAt(a) - createdAt(b) || byName(a, b);

/** A declared object as a store would return it. */
export function asStored<T extends KubeObject>(manifest: Manifest, now: number): T {
  const defaults = { uid: titleOf(manifest), resourceVersion: "0", creationTimestamp: timestamp(now) };
  return { ...manifest, metadata: { ...defaults, ...manifest.metadata } } as unknown as T;
}

/** Whether the object came from a store, and not from `asStored`. */
export const isStored = ({ metadata }: KubeObject) => metadata.resourceVersion !== "0";

/** The object without its metadata and status. */
export function contentOf<T extends KubeObject | Manifest>(object: T) {
  const { metadata: _metadata, status: _status, ...content } = object as T & { status?: unknown };
  return content;
}

/** Whether it is part of an installation of Ironherd. Helm puts its own name into `managed-by`. */
export const isIronherds = (object: { metadata: DraftMeta }) =>
  [Label.managedBy, Label.partOf].some((label) => labelOf(object, label) === MANAGED_BY_IRONHERD);
