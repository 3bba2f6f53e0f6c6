// Checks the health of a control plane's Nodes, static Pods and etcd. Read-only.

import {
  type Client,
  conditionOf,
  ConfigMap,
  type ControlPlaneContext,
  ExpiringCache,
  isTrue,
  type Machine,
  messageOf,
  Node,
  type ProviderEnvironment,
} from "@ironherd/core/provider";
import { type KeyPair, readKeyPair } from "../pki/secrets.ts";
import { type EtcdCall, etcdCaller, inspectEtcd } from "./etcd.ts";
import type { Etcd } from "./next-step.ts";
import { deletionPhaseOf } from "./replicas.ts";
import { KUBEADM_CONFIG, Pod, SYSTEM } from "./workload-kinds.ts";

const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const ETCD_PORT = 2379;

/** A simulated cluster has Nodes, but no Pods, no etcd and no kubeadm. */
export const isSimulated = ({ workload }: ControlPlaneContext) =>
  workload.state === "connected" && !workload.store.forward;

/** Several Machines prove it too, since only one exists before. That holds where a restore has lost the status. */
export async function isInitialized(context: ControlPlaneContext): Promise<boolean> {
  const { object, cluster, machines, workload } = context;
  if (object.status?.initialization?.controlPlaneInitialized || cluster.controlPlaneInitialized) return true;
  if (machines.length > 1) return true;
  // Its hook was released because it had not initialized the cluster. Anything that it started since is deleted with
  // it.
  if (machines[0] && deletionPhaseOf(machines[0]) === "released") return false;
  if (isSimulated(context)) return machines.some(({ status }) => status?.nodeRef);
  return workload.state === "connected" && (await workload.objects.fetch(ConfigMap, KUBEADM_CONFIG)) !== undefined;
}

const isSilent = (node: Node) => conditionOf(node, "Ready")?.status === "Unknown";

async function unreadyComponent(objects: Client, node: string): Promise<string | undefined> {
  const pods = await Promise.all(
    COMPONENTS.map((name) => objects.fetch(Pod, { namespace: SYSTEM, name: `${name}-${node}` })),
  );
  return COMPONENTS.find((_, index) => !isTrue(pods[index], "Ready"));
}

/** A Node need not be Ready: that takes a network plugin, which may come only once the control plane is whole. */
export async function problemOf(context: ControlPlaneContext, machine: Machine): Promise<string | undefined> {
  const { workload } = context;
  const name = machine.status?.nodeRef?.name;
  if (name === undefined) return "has not joined yet";
  if (workload.state !== "connected") return `cannot be seen: ${workload.reason}`;
  const silent = await workload.objects.view(Node, { name }, isSilent);
  if (silent !== false) return silent ? "has a Node that has stopped reporting" : "has lost its Node";
  if (isSimulated(context)) return undefined;
  return unreadyComponent(workload.objects, name).then(
    (component) => component && `has no ready ${component}`,
    (error: unknown) => `cannot be seen: ${messageOf(error)}`,
  );
}

/** For `host.once`: a client certificate for each etcd authority, kept in memory only. */
const etcdClients = ({ clock }: ProviderEnvironment) => new ExpiringCache<KeyPair>(clock);

function etcdClient({ host, clock }: ControlPlaneContext, authority: KeyPair): Promise<KeyPair> {
  const issue = async () => {
    const { newClient } = await import("@ironherd/core/pki");
    return newClient(authority, { user: "ironherd" }, { now: clock.now(), days: 1, algorithm: "ECDSA-P256" });
  };
  return host.once(etcdClients).get(authority.certificate, issue, { maxAgeMs: 3_600_000 });
}

export async function connectToEtcd(context: ControlPlaneContext): Promise<EtcdCall> {
  const { objects, cluster, workload, clock, signal } = context;
  if (workload.state !== "connected") throw new Error(workload.reason);
  const authority = await readKeyPair(objects, cluster, "etcd");
  if (!authority.key)
    throw new Error(`the Secret ${cluster.name}-etcd has no tls.key to make a client certificate with`);
  return etcdCaller({
    dial: (node, limit) =>
      workload.store.forward!({ namespace: SYSTEM, name: `etcd-${node}` }, ETCD_PORT, { signal: limit }),
    authority: authority.certificate,
    client: await etcdClient(context, authority),
    clock,
    signal,
  });
}

export async function etcdOf(context: ControlPlaneContext): Promise<Etcd> {
  const { machines, workload } = context;
  const nodes = machines.flatMap(({ status }) => status?.nodeRef?.name ?? []);
  try {
    const etcd = await inspectEtcd(await connectToEtcd(context), nodes);
    if (etcd === "elsewhere" || "unknown" in etcd || workload.state !== "connected") return etcd;
    for (const member of etcd.members.filter(({ name }) => name && !nodes.includes(name))) {
      member.hasNode = (await workload.objects.fetch(Node, member)) !== undefined;
    }
    return etcd;
  } catch (error) {
    return { unknown: messageOf(error) };
  }
}
