// A management cluster with Go providers, on the embedded store, for faults and speed. tools/test has the real ones.

import * as core from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { assertNoGoController } from "../../src/manager/go-controllers.ts";
import { intercepted, newFleet, scratchFolder } from "../support/fleet.ts";

const type = (group, kind, namespaced = true) => ({
  group,
  version: "v1",
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced,
  hasStatus: false,
});
export const Deployment = type("apps", "Deployment");
export const Crd = type("apiextensions.k8s.io", "CustomResourceDefinition", false);
export const Lease = type("coordination.k8s.io", "Lease");
const Pod = type("", "Pod");
export const WEBHOOKS = ["Mutating", "Validating"].map((kind) =>
  type("admissionregistration.k8s.io", `${kind}WebhookConfiguration`, false),
);

export const RECORD = { namespace: "kube-system", name: "ironherd-takeover" };
export const GO_LEASE = { namespace: "capi-system", name: "controller-leader-election-capi" };
export const labelled = (provider) => ({ "cluster.x-k8s.io/provider": provider });

/** Short waits, and the real time of day. */
const clock = { now: Date.now, after: (ms, callback) => core.systemClock.after(ms > 2_000 ? ms : ms / 50, callback) };

export const crdOf = ({ group, kind, plural, version }, provider, labels = {}) => ({
  metadata: {
    name: `${plural}.${group}`,
    labels: { ...labelled(provider), ...labels },
    annotations: { "cert-manager.io/inject-ca-from": "capi-system/serving-cert" },
  },
  spec: {
    group,
    scope: "Namespaced",
    names: { kind, plural },
    versions: [
      { name: "v1alpha0", served: true, storage: false },
      { name: version, served: true, storage: true },
    ],
    conversion: { strategy: "Webhook", webhook: { clientConfig: { service: { name: provider }, caBundle: "Q0E=" } } },
  },
  status: { storedVersions: [version], conditions: [{ type: "Established", status: "True" }] },
});

export const deploymentOf = (name, provider, replicas = 1) => ({
  metadata: { namespace: "capi-system", name, labels: labelled(provider) },
  spec: { replicas, selector: { matchLabels: labelled(provider) } },
});

export async function newWorld({ providers = [simulatedProvider] } = {}) {
  const fleet = await newFleet({ providers });
  const { store, registry, list, stateDirectory } = fleet;
  const backup = scratchFolder();
  for (const name of ["kube-system", "capi-system"]) await store.create(core.Namespace, { metadata: { name } });
  await store.create(Deployment, deploymentOf("core", "cluster-api", 2));
  await store.create(Deployment, deploymentOf("infra", "infrastructure-simulated"));
  for (const kind of WEBHOOKS)
    await store.create(kind, {
      metadata: { name: "core", labels: labelled("cluster-api") },
      webhooks: [{ name: "a" }],
    });
  const clusters = crdOf(core.Cluster, "cluster-api");
  await store.create(Crd, { ...clusters, status: { ...clusters.status, storedVersions: ["v1alpha0", "v1beta2"] } });
  // The kinds that the stored record has.
  for (const kind of simulatedProvider.kinds.filter((one) => one !== simulatedProvider.pool.kind))
    await store.create(Crd, crdOf(kind, "infrastructure-simulated"));

  const goDeployments = async () => (await list(Deployment)).filter(({ metadata }) => metadata.name !== "ironherd");
  const asCluster = new Proxy(intercepted(store, {}), {
    get: (inner, name) => (name === "home" ? "kubernetes" : inner[name]),
  });
  /** Whether `ironherd run` would start now. */
  const admits = () =>
    assertNoGoController({ store: asCluster, registry }, new AbortController().signal).then(
      () => true,
      () => false,
    );

  /** One step towards each Deployment's replicas. A Pod starts before it takes its Lease, and may outlast it. */
  async function kubelet() {
    for (const { metadata, spec } of await goDeployments()) {
      const [pod, lease] = [
        await store.get(Pod, metadata),
        metadata.name === "core" && (await store.get(Lease, GO_LEASE)),
      ];
      if (spec.replicas > 0 && !pod) await store.create(Pod, { metadata });
      else if (spec.replicas > 0 && lease === undefined) {
        const held = { holderIdentity: "go", renewTime: new Date().toISOString(), leaseDurationSeconds: 3_600 };
        await store.create(Lease, { metadata: GO_LEASE, spec: held });
      } else if (spec.replicas === 0 && lease) await store.delete(Lease, GO_LEASE);
      else if (spec.replicas === 0 && pod && ++lingering % 4 === 0) await store.delete(Pod, metadata);
      await store.patch(Deployment, metadata, { status: { availableReplicas: Number(pod !== undefined) } });
    }
  }
  let lingering = 0;
  await kubelet().then(kubelet);

  let ironherdLeads = false;
  const overlaps = [];
  let turn = Promise.resolve();
  /** What happens around the command between two of its calls. */
  const meanwhile = (call) =>
    (turn = turn.then(async () => {
      if (call.startsWith("read")) await kubelet();
      const ours = await store.get(Deployment, { namespace: "ironherd-system", name: "ironherd" });
      const admitted = await admits();
      ironherdLeads = admitted && ours?.spec.replicas > 0;
      if (admitted && (await list(Pod)).some(({ metadata }) => metadata.name === "core")) overlaps.push(call);
    }));

  /** The store as one command sees it. After its `killAfter`th write, every call fails. */
  function connect({ killAfter = Infinity, onWrite = async (_call) => {} } = {}) {
    const writes = [];
    const alive = () => {
      if (writes.length >= killAfter) throw new Error("killed");
    };
    const write =
      (verb) =>
      async (original, kind, ref, ...rest) => {
        alive();
        const call = `${verb} ${kind.kind} ${(ref.metadata ?? ref).name}`;
        writes.push(call);
        const established = verb === "create" && kind.kind === Crd.kind && { status: crdOf(core.Cluster, "").status };
        const result = await original(established ? Crd : kind, { ...ref, ...established }, ...rest);
        await onWrite(call);
        await meanwhile(call);
        alive();
        return result;
      };
    const read = async (original, kind, ...rest) => {
      alive();
      const result = await original(kind, ...rest);
      if (["Pod", "Lease"].includes(kind.kind)) await meanwhile(`read ${kind.kind}`);
      return result;
    };
    const connected = intercepted(store, {
      create: write("create"),
      patch: write("patch"),
      delete: write("delete"),
      get: read,
      list: read,
      discover: async (discover, { group, kind, version = "v1" }) =>
        registry.kind({ group, kind }) ??
        (await discover({ group, kind })) ?? {
          ...type(group, kind, !/^(Namespace|ClusterRole|ValidatingAdmission)/.test(kind)),
          version,
        },
      tryLock: (tryLock, name) => (ironherdLeads ? undefined : tryLock(name)),
    });
    return { writes, job: { store: connected, registry, clock, stateDirectory, backup, timeoutMs: 30_000 } };
  }

  const approve = async () => {};
  const manager = { image: "ironherd:test" };
  return {
    ...fleet,
    backup,
    overlaps,
    admits,
    connect,
    takeOver: (options = {}, { job } = connect()) => core.takeOver({ ...job, manager, approve, ...options }),
    undo: (options = {}, { job } = connect()) => core.undoTakeover({ ...job, approve, ...options }),
    phase: async () => (await store.get(core.ConfigMap, RECORD))?.data.phase,

    /** All that an undo must put back. */
    async goInstallation() {
      const crds = (await list(Crd)).filter(({ metadata }) => "cluster.x-k8s.io/provider" in metadata.labels);
      const objects = [...(await goDeployments()), ...crds, ...(await Promise.all(WEBHOOKS.map(list))).flat()];
      return objects.map(({ kind, metadata: { name, labels, annotations }, spec, webhooks }) => ({
        kind,
        name,
        labels,
        annotations,
        spec,
        webhooks,
      }));
    },
  };
}
