// Each edit is judged twice: by `up` on the embedded store, and by our CRDs on a real API server.

import { installCrds, loadProviders, openStore, Registry } from "@ironherd/core";
import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { crdWith } from "../../src/api/crd.ts";
import { applyMergePatch } from "../../src/api/json.ts";
import { editProblems } from "../../src/ops/apply/edits.ts";
import { cluster, INFRA, newFleet, pool, simulated } from "../support/fleet.ts";

const registry = new Registry(await loadProviders({ beside: import.meta.dirname }));
const kindCalled = (name) => registry.kinds.find(({ kind }) => kind === name);

const ref = { apiGroup: INFRA, kind: "AWSMachineTemplate", name: "a" };
const endpoint = (host, port = 6443) => ({ controlPlaneEndpoint: { host, port } });
const config = (clusterConfiguration) => ({ kubeadmConfigSpec: { clusterConfiguration } });
const external = config({ etcd: { external: { endpoints: ["e"], caFile: "a", certFile: "b", keyFile: "c" } } });
const surge = (maxSurge) => ({ rollout: { strategy: { rollingUpdate: { maxSurge } } } });
const elb = (controlPlaneLoadBalancer) => ({ controlPlaneLoadBalancer });
const vpc = (id) => ({ network: { vpc: { id } } });
const octavia = (managedLoadBalancer) => ({ apiServer: { managedLoadBalancer } });
const blamed = { conditions: [{ type: "SpecAccepted", status: "False", reason: "InvalidSpec" }] };
const launched = { providerID: "cloud:///1" };
const registered = { operationalStatus: "OK", provisioning: { state: "available" } };
const byName = { filter: { name: "a" } };
const byID = { filter: null, id: "1" };

/** By kind: a spec, then rows of [more spec, status, edit, the field that is refused]. */
const CASES = {
  KubeadmControlPlane: [
    { version: "v1.34.0", replicas: 3, machineTemplate: { spec: { infrastructureRef: ref } } },
    [{}, {}, { version: "v1.36.0" }, "version"],
    [{}, {}, { version: "v2.0.0" }, "version"],
    [{}, {}, { version: "1.35.9" }],
    [{ version: "v1.35.0" }, { version: "v1.34.0" }, { version: "v1.36.0" }, "version"],
    [{ version: "v1.32.0" }, { version: "v1.34.0" }, { version: "v1.34.0" }],
    [{ version: "v1.37.0" }, { version: "v1.34.0" }, { replicas: 5 }],
    [{ version: "v1.3.0" }, {}, { version: "v1.34.0" }],
    [{ version: "latest" }, {}, { version: "v1.34.0" }],
    [{}, {}, { replicas: 2 }, "replicas"],
    [external, {}, { replicas: 2 }],
    [{ replicas: 2 }, {}, { version: "v1.34.1" }],
    [surge(0), {}, { replicas: 1 }, "replicas"],
    [{ replicas: 1 }, {}, surge("0"), "rollout.strategy.rollingUpdate.maxSurge"],
    [{}, {}, surge(0)],
    [{}, {}, external, "kubeadmConfigSpec.clusterConfiguration.etcd.external"],
    [external, {}, { kubeadmConfigSpec: null }, "kubeadmConfigSpec.clusterConfiguration.etcd.external"],
    [external, blamed, { kubeadmConfigSpec: null }],
    [external, {}, config({ etcd: { external: { endpoints: ["f"] } } })],
    [{}, {}, config({ certificatesDir: "/pki" }), "kubeadmConfigSpec.clusterConfiguration.certificatesDir"],
    [{}, {}, config({ certificatesDir: "/etc/kubernetes/pki" })],
  ],
  Cluster: [
    { controlPlaneRef: ref },
    [{}, {}, { controlPlaneRef: null }, "controlPlaneRef"],
    [{}, {}, { controlPlaneRef: { name: "b" } }],
  ],
  MachineDeployment: [
    pool(1).spec,
    [{}, {}, { template: { spec: { clusterName: "b" } } }, "template.spec.clusterName"],
    [{ template: { spec: { clusterName: "b" } } }, {}, { template: { spec: { clusterName: "demo" } } }],
  ],
  ClusterResourceSet: [
    { clusterSelector: {} },
    [{}, {}, { strategy: "Reconcile" }, "strategy"],
    [{}, {}, { strategy: "ApplyOnce", clusterSelector: { matchLabels: { a: "b" } } }],
    [
      { clusterSelector: { matchLabels: { a: "b" } } },
      {},
      { clusterSelector: { matchLabels: { a: "c" } } },
      "clusterSelector",
    ],
  ],
  AWSCluster: [
    { region: "us-east-1" },
    [endpoint("a"), {}, endpoint("b"), "controlPlaneEndpoint.host"],
    [endpoint("", 0), {}, endpoint("b")],
    [vpc("vpc-1"), {}, vpc("vpc-2"), "network.vpc.id"],
    [vpc("vpc-1"), blamed, vpc("vpc-2")],
    [{ ...vpc("vpc-1"), ...endpoint("a") }, {}, { network: null, controlPlaneEndpoint: null }],
    [{ identityRef: { kind: "Secret", name: "a" } }, {}, { identityRef: null }, "identityRef"],
    [{ identityRef: { kind: "AWSClusterControllerIdentity", name: "default" } }, {}, { identityRef: null }],
    [{}, {}, elb({ scheme: "internal" }), "controlPlaneLoadBalancer.scheme"],
    [{}, {}, elb({ name: "a" }), "controlPlaneLoadBalancer.name"],
    [{}, {}, elb({ loadBalancerType: "disabled" }), "controlPlaneLoadBalancer.loadBalancerType"],
    [
      elb({ loadBalancerType: "nlb" }),
      {},
      elb({ loadBalancerType: "classic" }),
      "controlPlaneLoadBalancer.loadBalancerType",
    ],
    [{}, {}, elb({ scheme: "internet-facing", loadBalancerType: "nlb", healthCheckProtocol: "HTTPS" })],
  ],
  AWSMachine: [
    { instanceType: "a" },
    [launched, {}, { instanceType: "b" }, "instanceType"],
    [launched, {}, { rootVolume: { size: 9 } }, "rootVolume"],
    [{}, {}, { instanceType: "b", ...launched }],
    [launched, {}, { instanceID: "i-1", additionalTags: { a: "b" }, securityGroupOverrides: { node: "sg-1" } }],
  ],
  OpenStackCluster: [
    { identityRef: { name: "a", cloudName: "a" } },
    [
      { managedSubnets: [{ cidr: "10.0.0.0/24" }] },
      {},
      { managedSubnets: [{ cidr: "10.1.0.0/24" }] },
      "managedSubnets[0].cidr",
    ],
    [
      { managedSubnets: [{ cidr: "10.0.0.0/24" }] },
      {},
      { managedSubnets: [{ cidr: "10.0.0.0/24", dnsNameservers: ["10.0.0.2"] }] },
    ],
    [{ network: byName }, { network: { id: "1" } }, { network: byID }],
    [{ network: byName }, { network: { id: "2" } }, { network: byID }, "network.id"],
    [{ subnets: [byName] }, { network: { id: "2", subnets: [{ id: "1" }] } }, { subnets: [{ id: "1" }] }],
    [{ subnets: [byName] }, {}, { subnets: [byName, byName] }, "subnets"],
    [octavia({}), {}, { apiServer: null }, "apiServer.managedLoadBalancer"],
    [octavia({}), {}, octavia({ enabled: false }), "apiServer.managedLoadBalancer.enabled"],
    [octavia({}), {}, octavia({ additionalPorts: [22], allowedCIDRs: ["10.0.0.0/8"], monitor: { delay: 1 } })],
    [{}, {}, octavia({ provider: "ovn" })],
    [endpoint("192.0.2.1"), {}, { apiServer: { floatingIP: "192.0.2.1", port: 6443 }, identityRef: { name: "b" } }],
    [endpoint("192.0.2.1"), {}, { apiServer: { floatingIP: "192.0.2.2" } }, "apiServer.floatingIP"],
  ],
  OpenStackMachine: [
    { flavor: byName, image: byName, ports: [{}], ...launched },
    [{}, {}, { image: byID }, "image"],
    [{}, {}, { ports: [{}, {}] }, "ports"],
    [
      {},
      {},
      { ports: [{ allowedAddressPairs: [{ ipAddress: "10.0.0.1" }] }], identityRef: { name: "a", cloudName: "a" } },
    ],
  ],
  BareMetalHost: [
    { bmc: { address: "ipmi://a.invalid", credentialsName: "a" } },
    [{}, registered, { bmc: { address: "ipmi://b.invalid" } }, "bmc.address"],
    [{}, { ...registered, operationalStatus: "detached" }, { bmc: { address: "ipmi://b.invalid" } }],
    [{}, registered, { bmc: { credentialsName: "b" } }],
  ],
};

const rows = Object.entries(CASES).flatMap(([name, [base, ...cases]]) =>
  cases.map(([more, status, edit, refused], index) => {
    const type = kindCalled(name);
    const metadata = { namespace: "default", name: `case-${index}` };
    const object = {
      apiVersion: `${type.group}/${type.version}`,
      kind: name,
      metadata,
      spec: applyMergePatch(base, more),
    };
    return { title: `${name} ${index}: ${refused ?? "accepted"}`, type, object, status, edit, refused };
  }),
);

describe("up and plan refuse the edits that are not allowed", () => {
  test.for(rows)("$title", ({ object, status, edit, refused }) => {
    const before = { ...object, status };
    const problems = editProblems(registry, before, applyMergePatch(before, { spec: edit }));
    expect(problems.map(({ path }) => path.join(".").replace(".0", "[0]"))).toEqual(refused ? [`spec.${refused}`] : []);
  });
});

needs("kubernetes")("the CRDs refuse the edits that are not allowed", () => {
  let lab, store;
  beforeAll(async () => {
    lab = await startKubernetes();
    store = await openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] });
    await installCrds(store, { kinds: Object.keys(CASES).map(kindCalled) });
  });
  afterAll(async () => {
    await store?.close();
    await lab?.stop();
  });

  test.for(rows)("$title", async ({ type, object, status, edit, refused }) => {
    await store.create(type, object);
    await store.patch(type, object.metadata, { status }, { subresource: "status" });
    const answer = await store.patch(type, object.metadata, { spec: edit }).then(() => "accepted", String);
    expect(answer).toContain(refused ? `: spec.${refused} ` : "accepted");
  });

  test("kubectl scale is refused too", async () => {
    const { type, object } = rows[0];
    await store.create(type, { ...object, metadata: { namespace: "default", name: "scaled" } });
    await expect(lab.kubectl(["scale", "kubeadmcontrolplane/scaled", "--replicas=4"])).rejects.toThrow("must be odd");
  });

  test("the rules compile for v1beta1 as well", async () => {
    for (const kind of registry.kinds.filter(({ transitions, convertsFrom }) => transitions?.length && convertsFrom)) {
      const crd = crdWith({ url: "https://127.0.0.1:1" }, { ...kind, group: `earlier.${kind.group}` });
      const { status, body } = await lab.request(
        "POST",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All",
        crd,
      );
      expect([status, body.message]).toEqual([201, undefined]);
    }
  });
});

describe("the annotation managed-by", () => {
  const [declared, plain] = cluster();
  const annotated = (more = {}) =>
    simulated("SimulatedCluster", "demo", {}, { annotations: { "cluster.x-k8s.io/managed-by": "", ...more } });

  test("up and plan refuse to drop it", async () => {
    const fleet = await newFleet();
    await fleet.apply(declared, annotated());
    for (const command of [fleet.plan, fleet.apply])
      await expect(command(declared, plain)).rejects.toThrow("must keep cluster.x-k8s.io/managed-by");
  });

  test.for(["AWSCluster", "OpenStackCluster", "Metal3Cluster", "StrangersCluster"])("on a %s too", (kind) => {
    const problems = editProblems(registry, { ...annotated(), kind }, { ...plain, kind });
    expect(problems).toMatchObject([{ path: ["metadata", "annotations"] }]);
  });

  test("it can be taken off infrastructure that was built here", async () => {
    const fleet = await newFleet();
    await fleet.apply(...cluster());
    await fleet.settled();
    await fleet.apply(annotated());
    expect(await fleet.apply(plain)).toEqual(["configured"]);
  });
});
