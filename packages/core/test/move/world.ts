// Stores in memory, objects written by hand, and ways to compare and to break them.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { builtin, Namespace } from "../../src/api/kinds/builtin.ts";
import { ownedBy, typeOf } from "../../src/api/meta.ts";
import { Registry } from "../../src/manager/registry.ts";
import { move } from "../../src/ops/move/move.ts";
import { StoreError } from "../../src/store/errors.ts";
import { openEmbeddedStore } from "../../src/store/open.ts";
import { simulatedProvider } from "../../src/testing/index.ts";

export const CAPI = "cluster.x-k8s.io/v1beta2";
export const INFRA = "infrastructure.cluster.x-k8s.io/v1beta2";
export const PAUSED = "cluster.x-k8s.io/paused";
export const MOVE = "clusterctl.cluster.x-k8s.io/move";
export const registry = new Registry([simulatedProvider]);

export async function newStore() {
  const store = await openEmbeddedStore();
  onTestFinished(() => store.close());
  return store;
}

export function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "ironherd-move-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function twoStores() {
  const [source, target] = [await newStore(), await newStore()];
  const options = { source, target, registry, namespace: "default" };
  return { source, target, options, move: (more = {}) => move({ ...options, ...more }) };
}

/** `namespace: null` makes it cluster-wide. */
export async function put(store, apiVersion, kind, name, fields = {}) {
  const { owners = [], namespace = "default", labels, annotations, finalizers, status, ...content } = fields;
  const { group, version } = typeOf({ apiVersion, kind });
  const traits = { namespaced: namespace !== null, hasStatus: status !== undefined };
  const type = registry.kind({ group, kind }) ?? { ...builtin(group, kind, traits), version };
  if (namespace && !(await store.get(Namespace, { name: namespace })))
    await store.create(Namespace, { metadata: { name: namespace } });
  const metadata = { name, namespace, labels, annotations, finalizers, ownerReferences: owners.map(ownedBy) };
  const object = await store.create(type, { metadata, ...content });
  return status ? store.patch(type, object.metadata, { status }, { subresource: "status" }) : object;
}

export const secret = (store, name, fields = {}) =>
  put(store, "v1", "Secret", name, { data: { value: btoa(name) }, ...fields });

export const ref = ({ apiVersion, kind, metadata }) => ({
  apiGroup: apiVersion.split("/")[0],
  kind,
  name: metadata.name,
});

/** A cluster of a provider that Ironherd does not have, which finds its servers through status. */
export async function plantCluster(store, name, { machines = 1, cluster: fields = {} } = {}) {
  const member = { labels: { "cluster.x-k8s.io/cluster-name": name }, finalizers: ["example.com/cleanup"] };
  const infraRef = (kind, named) => ref({ apiVersion: INFRA, kind, metadata: { name: named } });
  const cluster = await put(store, CAPI, "Cluster", name, {
    finalizers: ["cluster.cluster.x-k8s.io"],
    status: { phase: "Provisioned" },
    ...fields,
    spec: { infrastructureRef: infraRef("AcmeCluster", name), ...fields.spec },
  });
  const spec = { identityRef: { name: "credentials", cloudName: "acme" } };
  await put(store, INFRA, "AcmeCluster", name, { ...member, owners: [cluster], spec, status: { network: "n-1" } });
  await secret(store, `${name}-kubeconfig`);
  const set = await put(store, CAPI, "MachineSet", name, {
    ...member,
    owners: [cluster],
    spec: { clusterName: name, replicas: machines },
    status: { replicas: machines },
  });
  for (let index = 0; index < machines; index++) {
    const named = `${name}-${index}`;
    const machine = await put(store, CAPI, "Machine", named, {
      ...member,
      owners: [set],
      spec: { clusterName: name, infrastructureRef: infraRef("AcmeMachine", named) },
      status: { phase: "Provisioning" },
    });
    await put(store, INFRA, "AcmeMachine", named, {
      ...member,
      owners: [machine],
      spec: {},
      status: { server: named },
    });
  }
  return cluster;
}

export const plantHost = (store, name, machine?, fields = {}) =>
  put(store, "metal3.io/v1alpha1", "BareMetalHost", name, {
    finalizers: ["baremetalhost.metal3.io"],
    spec: { consumerRef: machine && { apiVersion: INFRA, kind: "AcmeMachine", name: machine } },
    status: { provisioning: { state: machine ? "provisioned" : "available" } },
    ...fields,
  });

/** By `Kind/name`. */
export async function contents(store) {
  const types = (await store.catalog()).types.filter(({ kind }) => kind !== "Namespace" && kind !== "Event");
  const objects = (await Promise.all(types.map((type) => store.list(type)))).flatMap(({ items }) => items);
  return Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

export const names = async (store) => Object.keys(await contents(store)).sort();

export async function change(store, key, patch, options = {}) {
  const object = (await contents(store))[key];
  return store.patch(await store.discover(typeOf(object)), object.metadata, patch, options);
}

export async function remove(store, key) {
  const object = (await contents(store))[key];
  return store.delete(await store.discover(typeOf(object)), object.metadata);
}

/** All that must be the same in another store. An owner counts only if its UID leads to it. */
export async function essence(store) {
  const all = await contents(store);
  const keys = new Map(Object.entries(all).map(([key, { metadata }]) => [metadata.uid, key]));
  const reduce = ({ metadata, ...rest }) => {
    const { "ironherd.io/created-at": createdAt = metadata.creationTimestamp, ...annotations } =
      metadata.annotations ?? {};
    const owners = metadata.ownerReferences?.map(({ uid }) => keys.get(uid) ?? "missing");
    return { ...rest, createdAt, annotations, owners, labels: metadata.labels, finalizers: metadata.finalizers };
  };
  return Object.fromEntries(Object.entries(all).map(([key, object]) => [key, reduce(object)]));
}

/** The same store, with each write that would be kept passing through `around`. */
export const intercepted = (store, around) =>
  new Proxy(store, {
    get(_, verb) {
      const member = store[verb];
      if (typeof member !== "function") return member;
      return (...args) => {
        const write = () => member.apply(store, args);
        if (!["create", "patch", "delete"].includes(verb) || args.at(-1)?.dryRun) return write();
        return around({ verb, kind: args[0].kind, name: (args[1].metadata ?? args[1]).name, args }, write);
      };
    },
  });

/** Lets `count` writes through and no more. The next one is lost on its way there, or its reply on the way back. */
export function fuse(count, when) {
  let writes = 0;
  const state = {
    blown: false,
    async around(_, write) {
      const last = writes++ === count;
      if (writes <= count) return write();
      state.blown = true;
      if (last && when === "after") await write();
      throw new StoreError("Unavailable", "the process is dead");
    },
  };
  return state;
}

/** Fails each write that matches. */
export function failing(store, matches, reason = "Unavailable") {
  return intercepted(store, async (call, write) => {
    if (matches(call)) throw new StoreError(reason, "no");
    return write();
  });
}

export const actions = ({ objects }) =>
  Object.fromEntries(objects.map(({ kind, name, action }) => [`${kind}/${name}`, action]));
