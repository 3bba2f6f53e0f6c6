// Two installations with upstream's CRDs and none of ours, and garbage collectors on both.

import { execFile } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { eventually, findOnPath, needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newUser } from "../support/user.ts";

const CAPI = "cluster.x-k8s.io/v1beta2";
const INFRA = "infrastructure.cluster.x-k8s.io/v1beta2";
const KINDS = {
  Cluster: CAPI,
  MachineSet: CAPI,
  Machine: CAPI,
  KubeadmConfig: "bootstrap.cluster.x-k8s.io/v1beta2",
  OpenStackCluster: INFRA,
  OpenStackMachine: INFRA,
  OpenStackMachineTemplate: INFRA,
  BareMetalHost: "metal3.io/v1alpha1",
  Secret: "v1",
  ConfigMap: "v1",
  Service: "v1",
};
const CUSTOM = Object.keys(KINDS).filter((kind) => KINDS[kind] !== "v1");
const groupOf = (kind) => KINDS[kind].split("/")[0];
const pluralOf = (kind) => `${kind.toLowerCase()}s`;
const pathOf = (namespace, kind) =>
  `/${KINDS[kind] === "v1" ? "api" : "apis"}/${KINDS[kind]}/namespaces/${namespace}/${pluralOf(kind)}`;
const crdPathOf = (kind) =>
  `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${pluralOf(kind)}.${groupOf(kind)}`;
const ref = (kind, name) => ({ apiGroup: groupOf(kind), kind, name });
const condition = (type, status) => ({
  type,
  status,
  reason: "Test",
  message: "",
  lastTransitionTime: "2026-01-01T00:00:00Z",
});

const hasClusterctl = findOnPath("clusterctl") !== undefined;

async function must(lab, ...request) {
  const { status, body } = await lab.request(...request);
  if (status >= 300) throw new Error(`${request[0]} ${request[1]}: ${body.message}`);
  return body;
}

async function writerFor(lab, namespace) {
  await lab.request("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
  return async (kind, name, { owners = [], metadata, status, ...content } = {}) => {
    const ownerReferences = owners.map(({ apiVersion, kind, metadata: { name, uid } }) => ({
      apiVersion,
      kind,
      name,
      uid,
    }));
    const body = { apiVersion: KINDS[kind], kind, metadata: { name, ownerReferences, ...metadata }, ...content };
    const object = await must(lab, "POST", pathOf(namespace, kind), body);
    return status ? must(lab, "PATCH", `${pathOf(namespace, kind)}/${name}/status`, { status }) : object;
  };
}

/** As the Go controllers leave it: four objects for each Machine, and eight more. */
async function plantCluster(lab, namespace, machines, { joined = true } = {}) {
  const put = await writerFor(lab, namespace);
  const labels = { "cluster.x-k8s.io/cluster-name": "demo" };
  const guarded = { labels, finalizers: ["example.com/cleanup"] };
  const data = { value: btoa("canary") };
  const cluster = await put("Cluster", "demo", {
    metadata: guarded,
    spec: { infrastructureRef: ref("OpenStackCluster", "demo") },
    status: {
      initialization: { infrastructureProvisioned: true },
      conditions: [condition("ControlPlaneInitialized", "True"), condition("Paused", "False")],
    },
  });
  const identityRef = { name: "openstack", cloudName: "lab" };
  await put("OpenStackCluster", "demo", {
    metadata: guarded,
    owners: [cluster],
    spec: { identityRef },
    status: { network: { id: "n-1", name: "net" } },
  });
  for (const name of ["openstack", "demo-kubeconfig", "demo-ca", "demo-sa"]) await put("Secret", name, { data });
  const server = { flavor: { id: "small" }, image: { filter: { name: "linux" } } };
  await put("OpenStackMachineTemplate", "demo", { owners: [cluster], spec: { template: { spec: server } } });
  const machineSpec = (name, kind) => ({
    clusterName: "demo",
    bootstrap: { dataSecretName: name },
    infrastructureRef: ref(kind, name),
  });
  const template = {
    spec: { ...machineSpec("demo", "OpenStackMachineTemplate"), bootstrap: { dataSecretName: "demo-0" } },
  };
  const set = await put("MachineSet", "demo", {
    metadata: guarded,
    owners: [cluster],
    spec: { clusterName: "demo", selector: {}, template },
    status: { replicas: machines },
  });
  const plantMachine = async (name) => {
    const status = { phase: "Provisioned", nodeRef: joined ? { name } : undefined };
    const machine = await put("Machine", name, {
      metadata: guarded,
      owners: [set],
      spec: machineSpec(name, "OpenStackMachine"),
      status,
    });
    await put("OpenStackMachine", name, {
      metadata: guarded,
      owners: [machine],
      spec: server,
      status: { instanceID: name },
    });
    const config = await put("KubeadmConfig", name, {
      metadata: { labels },
      owners: [machine],
      spec: { format: "cloud-config" },
      status: { dataSecretName: name },
    });
    await put("Secret", name, { metadata: { labels }, owners: [config], data });
  };
  await Promise.all(Array.from({ length: machines }, (_, index) => plantMachine(`demo-${index}`)));
  return { put, cluster };
}

/** By `Kind/name`, all that must be the same in another store. An owner counts only if its UID leads to it. */
async function essence(lab, namespace) {
  const lists = Object.keys(KINDS).map(async (kind) =>
    (await must(lab, "GET", pathOf(namespace, kind))).items.map((item) => ({ ...item, kind })),
  );
  const objects = (await Promise.all(lists)).flat();
  const keys = new Map(objects.map(({ kind, metadata }) => [metadata.uid, `${kind}/${metadata.name}`]));
  const reduce = ({
    metadata: { uid, labels, finalizers, ownerReferences, annotations = {}, creationTimestamp },
    ...rest
  }) => {
    const { "ironherd.io/created-at": createdAt = creationTimestamp, ...others } = annotations;
    const owners = ownerReferences?.map((owner) => keys.get(owner.uid) ?? "missing");
    return [keys.get(uid), { ...rest, labels, finalizers, owners, createdAt, annotations: others }];
  };
  return Object.fromEntries(objects.map(reduce));
}

needs("kubernetes", "shared")("between installations of upstream's", () => {
  let a, b;
  beforeAll(async () => {
    [a, b] = await Promise.all([
      startKubernetes({ garbageCollector: true }),
      startKubernetes({ garbageCollector: true }),
    ]);
    await Promise.all(
      [a, b].map((lab) => lab.installUpstreamCrds(CUSTOM.map((kind) => `${groupOf(kind)}_${pluralOf(kind)}`))),
    );
  });
  afterAll(() => Promise.all([a?.stop(), b?.stop()]));

  const moveOf = (namespace, from = a.kubeconfig, to = b.kubeconfig) => [
    "move",
    "-n",
    namespace,
    "--kubeconfig",
    from,
    "--to-kubeconfig",
    to,
  ];

  test("408 objects arrive whole in at most 2,200 requests, although no CRD has clusterctl's label and no Machine a Node", async () => {
    const user = newUser();
    await plantCluster(a, "big", 100, { joined: false });
    const before = await essence(a, "big");
    expect(Object.keys(before)).toHaveLength(408);

    const [from, to] = [a, b].map((lab, index) => user.save(`${index}.kubeconfig`, lab.kubeconfigFor("tenant")));
    const { stdout, stderr } = await user.ironherd(...moveOf("big", from, to), "-o", "json");
    expect(JSON.parse(stdout).objects).toHaveLength(408);
    expect(stdout + stderr).not.toContain(btoa("canary"));
    expect(await essence(b, "big")).toEqual(before);
    expect(Object.keys(await essence(a, "big"))).toEqual(["ConfigMap/ironherd-moved-demo"]);
    const requests = [...(await a.requestsBy("tenant")), ...(await b.requestsBy("tenant"))];
    expect(requests.length).toBeLessThanOrEqual(2_200);
  });

  test("marks on CRDs and on Kubernetes' own kinds count, and what stays is not collected", async () => {
    const user = newUser();
    const { put, cluster } = await plantCluster(a, "marks", 1);
    await must(a, "PATCH", crdPathOf("BareMetalHost"), {
      metadata: { labels: { "clusterctl.cluster.x-k8s.io/move-hierarchy": "" } },
    });
    const status = {
      errorCount: 0,
      errorMessage: "",
      operationalStatus: "OK",
      poweredOn: true,
      provisioning: { ID: "7", state: "provisioned" },
    };
    const host = await put("BareMetalHost", "spare", { spec: { online: true }, status });
    await put("Secret", "bmc", { owners: [host] });
    const external = { type: "ExternalName", externalName: "example.invalid" };
    await put("Service", "marked", {
      metadata: { annotations: { "clusterctl.cluster.x-k8s.io/move": "" } },
      spec: external,
    });
    await put("Service", "owned", { owners: [cluster], spec: external });
    const { "Service/owned": owned, ...travelling } = await essence(a, "marks");

    expect((await user.ironherd(...moveOf("marks"))).stderr).toMatch(/leave +Service +marks\/owned/);
    expect(await essence(b, "marks")).toEqual(travelling);
    expect((await essence(a, "marks"))["Service/owned"]).toEqual({ ...owned, owners: undefined });
  });

  test("what the target would refuse, and what the user may not do, stop the move and its dry run before any pause", async () => {
    const user = newUser();
    await plantCluster(a, "refused", 1);
    const before = await essence(a, "refused");
    const refusal = async (...command) => {
      const [dry, real] = await Promise.all([user.run([...command, "--dry-run"]), user.run(command)]);
      expect([real.code, dry]).toEqual([1, real]);
      return real.stderr;
    };
    await b.kubectl(["create", "namespace", "refused"]);
    const hard = { "count/machines.cluster.x-k8s.io": "0" };
    const quotas = "/api/v1/namespaces/refused/resourcequotas";
    await must(b, "POST", quotas, { metadata: { name: "none" }, spec: { hard } });
    await must(b, "PATCH", `${quotas}/none/status`, { status: { hard, used: hard } });
    const probe = { ...before["Machine/demo-0"], metadata: { name: "probe" } };
    await expect
      .poll(async () => (await b.request("POST", `${pathOf("refused", "Machine")}?dryRun=All`, probe)).status)
      .toBe(403);
    expect(await refusal(...moveOf("refused"))).toMatch(/would refuse Machine refused\/demo-0: .*quota/);

    await b.kubectl(["create", "serviceaccount", "-n", "refused", "reader"]);
    await b.kubectl(["create", "role", "-n", "refused", "reader", "--verb=get,list", "--resource=*.*"]);
    await b.kubectl([
      "create",
      "rolebinding",
      "-n",
      "refused",
      "reader",
      "--role=reader",
      "--serviceaccount=refused:reader",
    ]);
    const asReader = ["get", "secrets", "-n", "refused", "--as=system:serviceaccount:refused:reader"];
    await eventually("the role to take effect", () => b.kubectl(asReader));
    const token = (await b.kubectl(["create", "token", "-n", "refused", "reader"])).trim();
    const reader = user.save("reader", b.kubeconfigFor("admin").replace(/token: .*/, `token: ${token}`));
    expect(await refusal(...moveOf("refused", a.kubeconfig, reader))).toContain(
      "you may not create, patch, patch/status, delete machines",
    );
    expect(await essence(a, "refused")).toEqual(before);
  });

  test("where Cluster API's manager is installed, its Paused conditions are waited for", async () => {
    const user = newUser();
    await plantCluster(a, "go", 1);
    const lease = "/apis/coordination.k8s.io/v1/namespaces/go/leases";
    await must(a, "POST", lease, { metadata: { name: "controller-leader-election-capi" } });
    const moving = user.start(moveOf("go"));
    await expect.poll(() => moving.output.stderr).toContain("Cluster go/demo has not acknowledged the pause");
    expect((await b.request("GET", "/api/v1/namespaces/go")).status).toBe(404);
    await must(a, "PATCH", `${pathOf("go", "Cluster")}/demo/status`, {
      status: { conditions: [condition("Paused", "True")] },
    });
    expect((await moving.ended).code).toBe(0);
    await must(a, "DELETE", `${lease}/controller-leader-election-capi`);
  });

  test.skipIf(!hasClusterctl)(
    `clusterctl restores our backup, and we restore its backup${hasClusterctl ? "" : " (skipped. No clusterctl is on PATH.)"}`,
    async () => {
      const user = newUser({ env: { CLUSTERCTL_DISABLE_VERSIONCHECK: "true", KUBECONFIG: b.kubeconfig } });
      const config = user.save("clusterctl.yaml", "{}");
      const clusterctl = (...args) =>
        promisify(execFile)("clusterctl", ["move", "--config", config, ...args], { env: user.environment });
      const label = { metadata: { labels: { "clusterctl.cluster.x-k8s.io": "" } } };
      for (const lab of [a, b]) for (const kind of CUSTOM) await must(lab, "PATCH", crdPathOf(kind), label);
      const [ours, theirs] = [join(user.home, "ours"), join(user.home, "theirs")];
      for (const namespace of ["ours", "theirs"]) await plantCluster(a, namespace, 2);
      // clusterctl carries no Secret that is only referenced, no status and no creation time.
      const { "Secret/openstack": _, ...saved } = await essence(a, "theirs");
      const outline = (objects) =>
        Object.entries(objects).map(([key, { spec, data, owners }]) => [
          key,
          { ...spec, paused: spec?.paused || false },
          data,
          owners,
        ]);

      await user.ironherd("move", "-n", "ours", "--kubeconfig", a.kubeconfig, "--to-directory", ours);
      await clusterctl("--from-directory", ours, "--to-kubeconfig", b.kubeconfig, "-n", "ours");
      const { "Secret/openstack": __, ...restorable } = await essence(a, "ours");
      expect(outline(await essence(b, "ours"))).toEqual(outline(restorable));

      mkdirSync(theirs);
      await clusterctl("--to-directory", theirs, "--kubeconfig", a.kubeconfig, "-n", "theirs");
      expect(readdirSync(ours).map((name) => name.replace("_ours_", "_theirs_"))).toEqual(
        expect.arrayContaining(readdirSync(theirs)),
      );
      const restore = ["move", "--from-directory", theirs, "--to-kubeconfig", b.kubeconfig];
      await user.ironherd(...restore);
      expect((await essence(b, "theirs"))["Cluster/demo"].spec.paused).toBe(true);
      await user.ironherd(...restore, "--activate");
      expect(await essence(b, "theirs")).toEqual(saved);
    },
  );
});
