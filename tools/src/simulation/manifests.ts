// Ways to declare a cluster with one pool.

import {
  Annotation,
  Cluster,
  HostedCluster,
  type KubeObject,
  MachineDeployment,
  Namespace,
  NodePool,
  type ObjectMeta,
  type ResourceType,
  Secret,
  InClusterIPPool,
} from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";

export const CLUSTER = "demo";
export const POOL = "pool";
export const VERSION = "v1.34.0";
export const UNREADY_SECONDS = 15;
export const ENDPOINT = { host: "demo.simulated.invalid", port: 6443 };

export interface Strategy {
  maxSurge: number;
  maxUnavailable: number;
}

export interface Draft {
  metadata: Pick<ObjectMeta, "namespace" | "name" | "labels" | "annotations">;
  [field: string]: unknown;
}

export interface Style {
  name: string;
  /** Where its Machines are. */
  namespace: string;
  /** The kinds that its user moves or deletes, and scales. */
  root: ResourceType;
  pool: ResourceType;
  foundation: [ResourceType, Draft][];
  poolDraft(replicas: number, strategy: Strategy): Draft;
  /** A patch for the pool's spec. */
  withVersion(version: string): object;
  withDrainTimeout(seconds: number): object;
  /** What a pool asks for. */
  desiredOf(pool: KubeObject): Strategy & { replicas: number; version: string | undefined; drainSeconds?: number };
}

export const named = (name: string) => ({ namespace: "default", name });

export const referenceTo = ({ group, kind }: ResourceType, name: string) => ({ apiGroup: group, kind, name });

const machineSpec = { clusterName: CLUSTER, version: VERSION, bootstrap: { dataSecretName: "bootstrap" } };

interface Variation {
  name: string;
  controlPlaneRef?: object;
  bootstrap?: object;
  more?: Style["foundation"];
}

/** A Cluster and a MachineDeployment. */
export const plainStyle = ({
  name,
  controlPlaneRef,
  bootstrap = machineSpec.bootstrap,
  more = [],
}: Variation): Style => ({
  name,
  namespace: "default",
  root: Cluster,
  pool: MachineDeployment,
  foundation: [
    [Secret, { metadata: named("bootstrap"), data: { value: btoa("#cloud-config") } }],
    [SimulatedMachineTemplate, { metadata: named("small"), spec: { template: { spec: {} } } }],
    [SimulatedCluster, { metadata: named(CLUSTER), spec: {} }],
    [
      Cluster,
      {
        metadata: named(CLUSTER),
        spec: { infrastructureRef: referenceTo(SimulatedCluster, CLUSTER), controlPlaneRef },
      },
    ],
    ...more,
  ],
  poolDraft: (replicas, rollingUpdate) => ({
    metadata: named(POOL),
    spec: {
      clusterName: CLUSTER,
      replicas,
      rollout: { strategy: { type: "RollingUpdate", rollingUpdate } },
      template: {
        spec: { ...machineSpec, bootstrap, infrastructureRef: referenceTo(SimulatedMachineTemplate, "small") },
      },
    },
  }),
  withVersion: (version) => ({ template: { spec: { version } } }),
  withDrainTimeout: (nodeDrainTimeoutSeconds) => ({ template: { spec: { deletion: { nodeDrainTimeoutSeconds } } } }),
  desiredOf(pool) {
    const { replicas = 0, rollout, template } = (pool as MachineDeployment).spec;
    const { version, deletion } = template.spec;
    return {
      ...(rollout?.strategy?.rollingUpdate as Strategy),
      replicas,
      version,
      drainSeconds: deletion?.nodeDrainTimeoutSeconds,
    };
  },
});

export const PLAIN = plainStyle({ name: "plain" });

export const ADDRESS_POOL = referenceTo(InClusterIPPool, "lan");

/** Each machine claims an address before its launch. */
export const ADDRESSED = plainStyle({
  name: "addressed",
  more: [[InClusterIPPool, { metadata: named(ADDRESS_POOL.name), spec: { addresses: ["10.0.0.0/24"], prefix: 24 } }]],
});

const TARGET = `default-${CLUSTER}`;
const platform = { type: "Simulated" };
const ignitionEndpoint = { url: "https://ignition.simulated.invalid" };

export const HOSTED: Style = {
  name: "hosted",
  namespace: TARGET,
  root: HostedCluster,
  pool: NodePool,
  foundation: [
    [Namespace, { metadata: { name: TARGET, annotations: { [Annotation.hostedCluster]: `default/${CLUSTER}` } } }],
    [HostedCluster, { metadata: named(CLUSTER), spec: { platform, controlPlaneEndpoint: ENDPOINT, ignitionEndpoint } }],
  ],
  poolDraft: (replicas, rollingUpdate) => ({
    metadata: named(POOL),
    spec: { clusterName: CLUSTER, replicas, platform, version: VERSION, management: { replace: { rollingUpdate } } },
  }),
  withVersion: (version) => ({ version }),
  withDrainTimeout: (seconds) => ({ nodeDrainTimeout: `${seconds}s` }),
  desiredOf(pool) {
    const { replicas = 0, management, version, nodeDrainTimeout = "" } = (pool as NodePool).spec;
    return {
      ...(management?.replace?.rollingUpdate as Strategy),
      replicas,
      version,
      drainSeconds: Number.parseInt(nodeDrainTimeout) || undefined,
    };
  },
};

export const machineDraft = (namespace: string, name: string) => ({
  metadata: { namespace, name },
  spec: { ...machineSpec, infrastructureRef: referenceTo(SimulatedMachine, name) },
});

export const healthCheckDraft = (namespace: string) => ({
  metadata: { namespace, name: "health" },
  spec: {
    clusterName: CLUSTER,
    selector: {},
    checks: { unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: UNREADY_SECONDS }] },
  },
});

export const CONTROL_PLANE = "control";

export const isOfControlPlane = (name: string) => name.startsWith(`${CONTROL_PLANE}-`);
