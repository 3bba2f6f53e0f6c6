// The objects that the benchmarks declare.

import type { Network } from "../aws/network.ts";

export const CAPI = "cluster.x-k8s.io/v1beta2";
export const INFRA = "infrastructure.cluster.x-k8s.io";

export interface Written {
  apiVersion: string;
  kind: string;
  metadata: { namespace: string; name: string; [field: string]: unknown };
  [field: string]: unknown;
}

export interface Infrastructure {
  /** What its kinds' names begin with. */
  prefix: string;
  version: string;
  cluster: object;
  machine: object;
  /** Someone else's, and ready. */
  external?: boolean;
  more?: Omit<Written, "metadata">[];
}

export const simulated = (directory: string): Infrastructure => ({
  prefix: "Simulated",
  version: "v1alpha1",
  cluster: { directory },
  machine: {},
});

export const ENDPOINT = { controlPlaneEndpoint: { host: "127.0.0.1", port: 6443 } };

export const ec2 = ({ imageId, subnets }: Network): Infrastructure => ({
  prefix: "AWS",
  version: "v1beta2",
  external: true,
  cluster: { region: "us-east-1", ...ENDPOINT },
  machine: {
    instanceType: "t3.large",
    ami: { id: imageId },
    subnet: { id: subnets[0]?.id },
    cloudInit: { insecureSkipSecretsManager: true },
  },
});

/** A cluster and one pool, both called "demo", in a namespace of their own. */
export function poolIn(namespace: string, on: Infrastructure, replicas: number, kubeconfig?: string): Written[] {
  const metadata = { namespace, name: "demo" };
  const own = (suffix: string, spec: object, annotations?: object) => ({
    apiVersion: `${INFRA}/${on.version}`,
    kind: on.prefix + suffix,
    metadata: { ...metadata, annotations },
    spec,
  });
  const refTo = (suffix: string) => ({ apiGroup: INFRA, kind: on.prefix + suffix, name: "demo" });
  const secret = (name: string, value: string) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace, name },
    stringData: { value },
  });
  const machine = {
    clusterName: "demo",
    bootstrap: { dataSecretName: "bootstrap" },
    infrastructureRef: refTo("MachineTemplate"),
  };
  return [
    ...(on.more ?? []).map((object) => ({ ...object, metadata }) as Written),
    secret("bootstrap", "#cloud-config\n"),
    ...(kubeconfig ? [secret("demo-kubeconfig", kubeconfig)] : []),
    own(
      "Cluster",
      on.cluster,
      on.external ? { "cluster.x-k8s.io/managed-by": "external", "ironherd.io/ready": "true" } : undefined,
    ),
    own("MachineTemplate", { template: { spec: on.machine } }),
    { apiVersion: CAPI, kind: "Cluster", metadata, spec: { infrastructureRef: refTo("Cluster") } },
    {
      apiVersion: CAPI,
      kind: "MachineDeployment",
      metadata,
      spec: { clusterName: "demo", replicas, template: { spec: machine } },
    },
  ];
}

export const asText = (objects: readonly Written[]) => objects.map((object) => JSON.stringify(object)).join("\n---\n");
