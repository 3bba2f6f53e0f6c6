// Decides the port to which the load balancer forwards the Kubernetes API.

import type { Listener } from "@aws-sdk/client-elastic-load-balancing-v2";
import type { Resource, ResourceType } from "@ironherd/core/provider";
import { invalid } from "../aws/errors.ts";
import type { BalancerFacts } from "./balancers.ts";
import type { Inventory } from "./inventory.ts";
import { type ClusterScope, isOurs, partOf, Waiting } from "./scope.ts";

export const DEFAULT_API_PORT = 6_443;

type Binding = { localAPIEndpoint?: { bindPort?: number } };
type ControlPlane = Resource<
  {
    kubeadmConfigSpec?: { initConfiguration?: Binding; joinConfiguration?: { controlPlane?: Binding } };
  },
  unknown
>;

export const KubeadmControlPlane: ResourceType<ControlPlane> = {
  group: "controlplane.cluster.x-k8s.io",
  version: "v1beta2",
  kind: "KubeadmControlPlane",
  plural: "kubeadmcontrolplanes",
  namespaced: true,
  hasStatus: true,
};

export function bindingOf({ spec }: ControlPlane): { port?: number } {
  const { initConfiguration: init, joinConfiguration: join } = spec.kubeadmConfigSpec ?? {};
  return { port: join?.controlPlane?.localAPIEndpoint?.bindPort ?? init?.localAPIEndpoint?.bindPort };
}

/** Undefined while the Cluster's KubeadmControlPlane does not exist. */
async function readBinding({ objects, namespace, controlPlaneRef: ref }: ClusterScope) {
  if (ref?.kind !== KubeadmControlPlane.kind) return {};
  return objects.view(KubeadmControlPlane, { namespace, name: ref.name }, bindingOf);
}

export const targetGroupOf = (listener: Listener | undefined) => listener?.DefaultActions?.[0]?.TargetGroupArn;

export interface Backend {
  port: number;
  /** The `bindPort` that the user has given kubeadm. */
  declared: number | undefined;
  /** Those of a network load balancer that exists. */
  listeners: Listener[];
}

function portInUse({ frontendPort }: ClusterScope, found: Inventory, balancer: BalancerFacts, listeners: Listener[]) {
  if (balancer.classic) {
    const all = balancer.classic.ListenerDescriptions?.map(({ Listener }) => Listener);
    return all?.find((listener) => listener?.LoadBalancerPort === frontendPort)?.InstancePort;
  }
  const arn = targetGroupOf(listeners.find(({ Port }) => Port === frontendPort));
  const ours = found.targetGroups.find((group) => isOurs(group) && partOf(group) === `targets/${frontendPort}`);
  return (ours ?? found.targetGroups.find(({ id }) => id === arn))?.raw.Port;
}

/** A balancer that exists keeps its port, since that is where the cluster's API servers listen. */
export async function chooseBackend(scope: ClusterScope, found: Inventory, balancer?: BalancerFacts): Promise<Backend> {
  const LoadBalancerArn = balancer?.arn;
  const { Listeners = [] } = LoadBalancerArn ? await scope.aws.elbv2("DescribeListeners", { LoadBalancerArn }) : {};
  const inUse = balancer && portInUse(scope, found, balancer, Listeners);
  const binding = await readBinding(scope);
  if (!inUse && !binding)
    throw new Waiting(`KubeadmControlPlane ${scope.controlPlaneRef!.name}, which may set the API servers' port`);
  return { port: inUse ?? binding?.port ?? DEFAULT_API_PORT, declared: binding?.port, listeners: Listeners };
}

export function refuseOtherBindPort({ port, declared = port }: Backend, { name }: BalancerFacts): void {
  if (declared === port) return;
  const remedy = `set it to ${port}, or new API servers will be unreachable`;
  throw invalid(
    `The control plane's bindPort is ${declared}, but load balancer ${name} forwards to ${port}: ${remedy}`,
  );
}
