import { SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate } from "@ironherd/core/testing";

export const CLUSTER = "demo";
export const POOL = "pool";

export const named = (name: string) => ({ namespace: "default", name });

const referenceTo = ({ group, kind }: { group: string; kind: string }, name: string) => ({
  apiGroup: group,
  kind,
  name,
});

export const clusterDraft = {
  metadata: named(CLUSTER),
  spec: { infrastructureRef: referenceTo(SimulatedCluster, CLUSTER) },
};

const machineSpec = { clusterName: CLUSTER, version: "v1.34.0", bootstrap: { dataSecretName: "bootstrap" } };

export const machineDraft = (name: string) => ({
  metadata: named(name),
  spec: { ...machineSpec, infrastructureRef: referenceTo(SimulatedMachine, name) },
});

export const UNREADY_SECONDS = 15;

export const healthCheckDraft = {
  metadata: named("health"),
  spec: {
    clusterName: CLUSTER,
    selector: {},
    checks: { unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: UNREADY_SECONDS }] },
  },
};

export const poolDraft = (replicas: number, rollingUpdate: { maxSurge: number; maxUnavailable: number }) => ({
  metadata: named(POOL),
  spec: {
    clusterName: CLUSTER,
    replicas,
    rollout: { strategy: { type: "RollingUpdate" as const, rollingUpdate } },
    template: { spec: { ...machineSpec, infrastructureRef: referenceTo(SimulatedMachineTemplate, "small") } },
  },
});
