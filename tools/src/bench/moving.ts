// A cluster as the Go controllers leave it, 408 objects with their status, from one API server to another.

import type { KubeObject } from "@ironherd/core";
import { isWrite } from "../kubernetes/audit.ts";
import { findOnPath } from "../services/locate.ts";
import { atMost, type Figure, GO } from "./figures.ts";
import { CAPI, ENDPOINT, INFRA } from "./fleets.ts";
import { type Cost, ironherd, launch } from "./program.ts";
import { inLanes, type Site } from "./site.ts";

const MACHINES = 100;
const AWS = `${INFRA}/v1beta2`;

async function plant(site: Site, namespace: string): Promise<void> {
  await site.must("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
  async function put(
    apiVersion: string,
    kind: string,
    name: string,
    owner: KubeObject | undefined,
    content: object,
    status?: object,
  ) {
    const path = `/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s`;
    const ownerReferences = owner && [
      { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid },
    ];
    const finalizers = status && kind !== "KubeadmConfig" ? ["example.com/cleanup"] : undefined;
    const metadata = { name, ownerReferences, finalizers, labels: { "cluster.x-k8s.io/cluster-name": "demo" } };
    const object = await site.must("POST", path, { apiVersion, kind, metadata, ...content });
    return status ? site.must("PATCH", `${path}/${name}/status`, { status }) : object;
  }
  const server = { instanceType: "t3.large", ami: { id: "ami-1" } };
  const machine = (kind: string, name: string) => ({
    clusterName: "demo",
    bootstrap: { dataSecretName: name },
    infrastructureRef: { apiGroup: INFRA, kind, name },
  });
  const conditions = [
    {
      type: "ControlPlaneInitialized",
      status: "True",
      reason: "Yes",
      message: "",
      lastTransitionTime: "2030-01-01T00:00:00Z",
    },
  ];
  const spec = { infrastructureRef: { apiGroup: INFRA, kind: "AWSCluster", name: "demo" } };
  const cluster = await put(
    CAPI,
    "Cluster",
    "demo",
    undefined,
    { spec },
    { initialization: { infrastructureProvisioned: true }, conditions },
  );
  await put(AWS, "AWSCluster", "demo", cluster, { spec: { region: "us-east-1", ...ENDPOINT } }, { ready: true });
  await put(AWS, "AWSMachineTemplate", "demo", cluster, { spec: { template: { spec: server } } });
  for (const name of ["demo", "demo-kubeconfig", "demo-ca", "demo-sa"])
    await put("v1", "Secret", name, cluster, { stringData: { value: "x" } });
  const template = { spec: machine("AWSMachineTemplate", "demo") };
  const set = await put(
    CAPI,
    "MachineSet",
    "demo",
    cluster,
    { spec: { clusterName: "demo", replicas: MACHINES, template } },
    { replicas: MACHINES },
  );
  await inLanes(
    Array.from({ length: MACHINES }, (_, index) => `demo-${index}`),
    async (name) => {
      const owner = await put(
        CAPI,
        "Machine",
        name,
        set,
        { spec: machine("AWSMachine", name) },
        { phase: "Running", nodeRef: { name } },
      );
      await put(AWS, "AWSMachine", name, owner, { spec: server }, { ready: true });
      const config = await put(
        "bootstrap.cluster.x-k8s.io/v1beta2",
        "KubeadmConfig",
        name,
        owner,
        { spec: {} },
        { dataSecretName: name },
      );
      await put("v1", "Secret", name, config, { stringData: { value: "#cloud-config" } });
    },
  );
}

export async function moveWith(
  mover: typeof ironherd,
  source: Site,
  target: Site,
  namespace: string,
  machines: number,
  ...flags: string[]
) {
  const audits = await Promise.all([source, target].map((site) => site.auditFromNow()));
  const args = [
    "move",
    "-n",
    namespace,
    "--kubeconfig",
    source.kubeconfig,
    "--to-kubeconfig",
    target.kubeconfig,
    ...flags,
  ];
  const cost: Cost = await mover(args, source.home, { CLUSTERCTL_DISABLE_VERSIONCHECK: "true" }).finish();
  const { items } = await target.must<{ items: unknown[] }>("GET", `/apis/${CAPI}/namespaces/${namespace}/machines`);
  if (items.length !== machines) throw new Error(`${items.length} of ${machines} Machines arrived`);
  const requests = (await Promise.all(audits.map((since) => since()))).flat();
  return { ...cost, requests: requests.length, writes: requests.filter(isWrite).length };
}

export async function moving(source: Site, target: Site): Promise<Figure[]> {
  await plant(source, "ours");
  const ours = await moveWith(ironherd, source, target, "ours", MACHINES);
  let go = { seconds: GO.moveSeconds, requests: GO.moveRequests };
  const clusterctl = findOnPath("clusterctl");
  if (clusterctl) {
    await plant(source, "theirs");
    go = await moveWith(
      (args, home, env) => launch([clusterctl, ...args], home, env),
      source,
      target,
      "theirs",
      MACHINES,
    );
  }
  const beside = clusterctl ? ", clusterctl in this run" : "";
  return [
    atMost(`Move of 408 objects with status${beside}`, ours.seconds, go.seconds / 3, " s", {
      go: go.seconds,
      target: "a third of Go's",
    }),
    atMost("Its requests, discovery included", ours.requests, go.requests * 0.4, "", {
      go: go.requests,
      target: "40% of Go's",
    }),
  ];
}
