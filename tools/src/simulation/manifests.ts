// The two ways to declare a cluster with one pool.

import {
  Annotation,
  Cluster,
  HostedCluster,
  type KubeObject,
  MachineDeployment,
  Namespace,
  NodePool,
  type ResourceType,
  Secret,
} from "@ironherd/core";
import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";

export const CLUSTER = "demo";
export const POOL = "pool";
export const UNREADY_SECONDS = 15;
export const ENDPOINT = { host: "demo.simulated.invalid", port: 6443 };

export interface Strategy {
  maxSurge: number;
  maxUnavailable: number;
}

export interface Draft {
  metadata: { namespace?: string; name: string; annotations?: Record<string, string> };
  [field: string]: unknown;
}

export interface Style {
  /** Where its Machines are. */
  namespace: string;
  /** The kinds that its user moves or deletes, and scales. */
  root: ResourceType;
  pool: ResourceType;
  foundation: [ResourceType, Draft][];
  poolDraft(replicas: number, strategy: Strategy): Draft;
  /** A patch for the pool's spec. */
  withVersion(version: string): object;
  /** What a pool asks for. */
  wishOf(pool: KubeObject): Strategy & { replicas: number; version: string | undefined };
}

const named = (name: string) => ({ namespace: "default", name });

const referenceTo = ({ group, kind }: ResourceType, name: string) => ({ apiGroup: group, kind, name });

const version = "v1.34.0";
const machineSpec = { clusterName: CLUSTER, version, bootstrap: { dataSecretName: "bootstrap" } };

export const PLAIN: Style = {
  namespace: "default",
  root: Cluster,
  pool: MachineDeployment,
  foundation: [
    [Secret, { metadata: named("bootstrap"), data: { value: btoa("#cloud-config") } }],
    [SimulatedMachineTemplate, { metadata: named("small"), spec: { template: { spec: {} } } }],
    [SimulatedCluster, { metadata: named(CLUSTER), spec: {} }],
    [Cluster, { metadata: named(CLUSTER), spec: { infrastructureRef: referenceTo(SimulatedCluster, CLUSTER) } }],
  ],
  poolDraft: (replicas, rollingUpdate) => ({
    metadata: named(POOL),
    spec: {
      clusterName: CLUSTER,
      replicas,
      rollout: { strategy: { type: "RollingUpdate", rollingUpdate } },
      template: { spec: { ...machineSpec, infrastructureRef: referenceTo(SimulatedMachineTemplate, "small") } },
    },
  }),
  withVersion: (wanted) => ({ template: { spec: { version: wanted } } }),
  wishOf(pool) {
    const { replicas = 0, rollout, template } = (pool as MachineDeployment).spec;
    return { ...(rollout?.strategy?.rollingUpdate as Strategy), replicas, version: template.spec.version };
  },
};

const TARGET = `default-${CLUSTER}`;
const platform = { type: "Simulated" };
const ignitionEndpoint = { url: "https://ignition.simulated.invalid" };

export const HOSTED: Style = {
  namespace: TARGET,
  root: HostedCluster,
  pool: NodePool,
  foundation: [
    [Namespace, { metadata: { name: TARGET, annotations: { [Annotation.hostedCluster]: `default/${CLUSTER}` } } }],
    [HostedCluster, { metadata: named(CLUSTER), spec: { platform, controlPlaneEndpoint: ENDPOINT, ignitionEndpoint } }],
  ],
  poolDraft: (replicas, rollingUpdate) => ({
    metadata: named(POOL),
    spec: { clusterName: CLUSTER, replicas, platform, version, management: { replace: { rollingUpdate } } },
  }),
  withVersion: (wanted) => ({ version: wanted }),
  wishOf(pool) {
    const { replicas = 0, management, version: wanted } = (pool as NodePool).spec;
    return { ...(management?.replace?.rollingUpdate as Strategy), replicas, version: wanted };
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
