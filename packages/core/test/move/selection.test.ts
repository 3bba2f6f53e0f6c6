import { describe, expect, test } from "vitest";
import { previewMove } from "../../src/index.ts";
import {
  actions,
  CAPI,
  change,
  contents,
  essence,
  INFRA,
  MOVE,
  intercepted,
  names,
  plantCluster,
  plantHost,
  put,
  ref,
  remove,
  secret,
  twoStores,
} from "./world.ts";

const ADDONS = "addons.cluster.x-k8s.io/v1beta2";

async function twoClusters() {
  const stores = await twoStores();
  const a = await plantCluster(stores.source, "a", { cluster: { labels: { cni: "calico" } } });
  const b = await plantCluster(stores.source, "b");
  const planned = async (...clusters) =>
    actions(await stores.move({ dryRun: true, clusters: clusters.length ? clusters : undefined }));
  return { ...stores, a, b, planned };
}

describe("what travels", () => {
  test("one cluster takes all that is its own, and nothing of its neighbour's", async () => {
    const { planned } = await twoClusters();
    const own = ["Cluster/a", "AcmeCluster/a", "MachineSet/a", "Machine/a-0", "AcmeMachine/a-0", "Secret/a-kubeconfig"];
    expect(await planned("a")).toEqual(Object.fromEntries(own.map((key) => [key, "move"])));
  });

  test("a Secret that is only referenced travels, and stays for as long as something needs it", async () => {
    const { source, target, move } = await twoClusters();
    await secret(source, "credentials");
    const { objects } = await move({ clusters: ["a"] });
    expect(objects.find(({ name }) => name === "credentials")).toMatchObject({
      action: "copy",
      reason: "named by AcmeCluster a; AcmeCluster b stays and names it",
    });
    for (const store of [source, target]) expect(await names(store)).toContain("Secret/credentials");

    expect(actions(await move({ clusters: ["b"] }))["Secret/credentials"]).toBe("move");
    expect(await names(source)).toEqual(["ConfigMap/ironherd-moved-a", "ConfigMap/ironherd-moved-b"]);
  });

  test.each(["kubeconfig", "ca", "etcd", "sa", "proxy", "apiserver-etcd-client", "cloud-conf", "cloud-config"])(
    "a Secret called <cluster>-%s is that cluster's",
    async (suffix) => {
      const { source, planned } = await twoClusters();
      await put(source, CAPI, "Cluster", "a-b", { spec: {} });
      await secret(source, `a-b-${suffix}`);
      expect((await planned("a-b"))[`Secret/a-b-${suffix}`]).toBe("move");
      expect(await planned("a")).not.toHaveProperty([`Secret/a-b-${suffix}`]);
    },
  );

  test.each(["labels", "annotations"])("the mark counts among the %s of any kind", async (where) => {
    const { source, planned } = await twoClusters();
    const marked = { [where]: { [MOVE]: "" } };
    for (const name of ["a-cloud-conf", "b-cloud-conf", "anyones"]) await secret(source, name, marked);
    await put(source, "rbac.authorization.k8s.io/v1", "Role", "reader", marked);
    await secret(source, "unrelated");
    await secret(source, "foreign", { ...marked, namespace: "elsewhere" });

    const whole = await planned();
    expect(whole).toMatchObject({ "Secret/b-cloud-conf": "move", "Secret/anyones": "move", "Role/reader": "move" });
    expect([whole["Secret/unrelated"], whole["Secret/foreign"]]).toEqual([undefined, undefined]);
    expect(await planned("a")).toMatchObject({
      "Secret/a-cloud-conf": "move",
      "Secret/b-cloud-conf": "leave",
      "Secret/anyones": "copy",
    });
  });

  test("move takes the object alone, and move-hierarchy its dependants too", async () => {
    const { source, target, move } = await twoClusters();
    for (const [name, mark] of [
      ["alone", MOVE],
      ["family", `${MOVE}-hierarchy`],
    ]) {
      const parent = await put(source, "v1", "ConfigMap", name, { labels: { [mark]: "" } });
      await secret(source, `${name}-child`, { owners: [parent] });
    }
    expect(actions(await move())).toMatchObject({ "Secret/alone-child": "leave", "Secret/family-child": "move" });
    expect((await essence(source))["Secret/alone-child"]).toMatchObject({ owners: undefined });
    expect((await essence(target))["Secret/family-child"].owners).toEqual(["ConfigMap/family"]);
  });

  test("a Secret that a Cluster shares with an owner that stays ends up on both sides", async () => {
    const { source, target, move, a } = await twoClusters();
    await secret(source, "shared", { owners: [a, await put(source, "v1", "ConfigMap", "app")] });
    await move();
    expect((await essence(source))["Secret/shared"].owners).toEqual(["ConfigMap/app"]);
    expect((await essence(target))["Secret/shared"].owners).toEqual(["Cluster/a"]);
  });

  test("an identity is copied, with its Secret from the provider's namespace", async () => {
    const { source, move } = await twoClusters();
    const identity = await put(source, INFRA, "AcmeStaticIdentity", "team", {
      namespace: null,
      spec: { secretRef: "keys" },
    });
    await secret(source, "keys", { namespace: "acme-system", owners: [identity] });
    await change(source, "AcmeCluster/a", { spec: { identityRef: ref(identity) } });
    const report = await move({ clusters: ["a"] });
    expect(actions(report)).toMatchObject({ "AcmeStaticIdentity/team": "copy", "Secret/keys": "copy" });
    expect(report.warnings.join()).not.toMatch(/environment|outside its namespace/);
    expect((await essence(source))["Secret/keys"].owners).toEqual(["AcmeStaticIdentity/team"]);
  });

  test("naming another namespace's Secret does not get it carried off", async () => {
    const { source, target, move } = await twoClusters();
    await put(source, INFRA, "AcmeStaticIdentity", "team", { namespace: null, labels: { [MOVE]: "" } });
    await secret(source, "admin", { namespace: "kube-system" });
    await change(source, "AcmeCluster/a", { spec: { secretRef: { namespace: "kube-system", name: "admin" } } });
    expect((await move()).warnings).toContainEqual(expect.stringContaining("names Secret admin outside its namespace"));
    expect(await names(target)).not.toContain("Secret/admin");
  });

  test("a ClusterClass and its templates are copied while a Cluster anywhere still uses them", async () => {
    const { source, planned } = await twoClusters();
    const template = await put(source, INFRA, "AcmeClusterTemplate", "base", { spec: {} });
    await put(source, CAPI, "ClusterClass", "base", { spec: { infrastructure: { templateRef: ref(template) } } });
    expect(await planned()).toMatchObject({ "ClusterClass/base": "move", "AcmeClusterTemplate/base": "move" });
    const topology = { classRef: { name: "base", namespace: "default" } };
    await put(source, CAPI, "Cluster", "far", { namespace: "far", spec: { topology } });
    expect(await planned()).toMatchObject({ "ClusterClass/base": "copy", "AcmeClusterTemplate/base": "copy" });
  });

  test("a ClusterResourceSet is copied for the cluster that it selects, and that cluster's binding moves", async () => {
    const { source, planned } = await twoClusters();
    await put(source, "v1", "ConfigMap", "calico");
    const spec = {
      clusterSelector: { matchLabels: { cni: "calico" } },
      resources: [{ kind: "ConfigMap", name: "calico" }],
    };
    const set = await put(source, ADDONS, "ClusterResourceSet", "cni", { spec, status: {} });
    await put(source, ADDONS, "ClusterResourceSetBinding", "a", { owners: [set], spec: { clusterName: "a" } });
    expect(await planned("a")).toMatchObject({
      "ClusterResourceSet/cni": "copy",
      "ConfigMap/calico": "copy",
      "ClusterResourceSetBinding/a": "move",
    });
    expect(await planned("b")).not.toHaveProperty(["ConfigMap/calico"]);
  });

  test("a host goes with its machine or stays, and is never copied", async () => {
    const { source, planned } = await twoClusters();
    await plantHost(source, "of-a", "a-0");
    await plantHost(source, "of-b", "b-0");
    await plantHost(source, "spare");
    await change(source, "BareMetalHost/of-a", {
      spec: { bmc: { credentialsName: (await secret(source, "bmc")).metadata.name } },
    });
    // A stale annotation, which the host's own claim contradicts.
    await change(source, "AcmeMachine/a-0", {
      metadata: { annotations: { "metal3.io/BareMetalHost": "default/of-b" } },
    });
    expect(await planned("a")).toMatchObject({
      "BareMetalHost/of-a": "move",
      "Secret/bmc": "move",
      "BareMetalHost/of-b": "leave",
      "BareMetalHost/spare": "leave",
    });
    expect(await planned()).toMatchObject({ "BareMetalHost/of-b": "move", "BareMetalHost/spare": "move" });
  });

  test("what stays is listed with its reason, and a dry run lists what the move then does", async () => {
    const { source, move, a, options } = await twoClusters();
    await put(source, "apps/v1", "Deployment", "helper", { owners: [a] });
    await put(source, "infrastructure.cluster.x-k8s.io/v1alpha1", "SimulatedMachineTemplate", "unused", { spec: {} });
    const before = await contents(source);
    const { objects } = await move({ dryRun: true });
    expect(objects.filter(({ action }) => action === "leave").map(({ reason }) => reason)).toEqual([
      "belongs to Cluster a, but its kind moves only with a move label",
      "nothing that moves owns or names it",
    ]);
    expect((await previewMove(options)).objects).toEqual(objects);
    expect(await contents(source)).toEqual(before);
    expect((await move()).objects).toEqual(objects);
  });
});

describe("before any change", () => {
  async function refused(stores, message, more = {}) {
    const before = [await contents(stores.source), await contents(stores.target)];
    for (const dryRun of [true, false]) await expect(stores.move({ ...more, dryRun })).rejects.toThrow(message);
    expect([await contents(stores.source), await contents(stores.target)]).toEqual(before);
  }

  test("a different Secret of the same name is never overwritten, and an identical one is no collision", async () => {
    const stores = await twoClusters();
    await secret(stores.target, "a-kubeconfig", { data: { value: btoa("other") } });
    await refused(stores, /Secret default\/a-kubeconfig cannot go to .*: it exists there, and is different/);
    await remove(stores.target, "Secret/a-kubeconfig");
    const twin = await secret(stores.target, "a-kubeconfig");
    await stores.move();
    expect((await contents(stores.target))["Secret/a-kubeconfig"]).toEqual(twin);
  });

  test("a cluster that is live at the target collides, however alike", async () => {
    const stores = await twoClusters();
    await plantCluster(stores.target, "a");
    await refused(stores, /Cluster default\/a cannot go to .*only one manager may act on it/);
  });

  test("the source is not the target", async () => {
    const stores = await twoClusters();
    await refused(stores, "the source and the target are the same", { target: stores.source });
  });

  test("the clusters must exist", async () => {
    const stores = await twoClusters();
    await refused(stores, /Cluster default\/aa does not exist .*did you mean a\?/, { clusters: ["aa", "b"] });
    await refused(stores, "has no Cluster", { namespace: "empty" });
  });

  test("the target must have each kind in the same version", async () => {
    const stores = await twoClusters();
    await put(stores.target, "infrastructure.cluster.x-k8s.io/v1beta1", "AcmeMachine", "old");
    await refused(stores, `does not serve AcmeMachine in ${INFRA}`);
  });

  test("the target's providers must not be older", async () => {
    const stores = await twoClusters();
    const record = (store, version) =>
      put(store, "clusterctl.cluster.x-k8s.io/v1alpha3", "Provider", "acme", { namespace: "acme", version });
    await Promise.all([record(stores.source, "v1.10.0"), record(stores.target, "v1.9.3")]);
    await refused(stores, "the provider acme is v1.10.0 at the source and only v1.9.3 at the target");
  });

  test("a deletion that could never end is refused", async () => {
    const stores = await twoClusters();
    await remove(stores.source, "Cluster/b");
    await refused(stores, "Cluster default/b is being deleted");
    await change(stores.source, "Cluster/a", { spec: { paused: true } });
    await remove(stores.source, "Machine/a-0");
    await refused(stores, "Machine default/a-0 is being deleted while paused", { clusters: ["a"] });
  });

  test("it warns of a target without controllers, and of credentials that will not travel", async () => {
    const { move } = await twoClusters();
    expect((await move({ dryRun: true, clusters: ["a"] })).warnings).toEqual([
      expect.stringContaining("no manager runs at the target"),
      expect.stringMatching(/no loaded provider has Acme\w+, Acme\w+: nothing will reconcile them/),
      expect.stringMatching(/AcmeCluster default\/a takes .* from its manager's environment/),
    ]);
  });
});

test("a host has its status before its pause ends, and a paused cluster stays paused", async () => {
  const { source, target, move } = await twoClusters();
  await plantHost(source, "host", "a-0");
  await change(source, "Cluster/b", { spec: { paused: true } });
  const before = await essence(source);
  await move();
  expect(await essence(target)).toEqual(before);

  const versions = [];
  for await (const { object } of target.watch(await target.discover({ group: "metal3.io", kind: "BareMetalHost" }), {
    resourceVersion: "1",
  })) {
    if (!object) break;
    versions.push(["baremetalhost.metal3.io/paused" in object.metadata.annotations, object.status?.provisioning.state]);
  }
  expect(versions).toEqual([
    [true, undefined],
    [true, "provisioned"],
    [false, "provisioned"],
  ]);
});

test("the first object of its kind, made just before the pause, travels too", async () => {
  const { source, target, move } = await twoStores();
  await plantCluster(source, "demo", { machines: 0 });
  let made;
  const racing = intercepted(source, async ({ kind }, write) => {
    if (kind === "Cluster") await (made ??= put(source, CAPI, "Machine", "first", { spec: { clusterName: "demo" } }));
    return write();
  });
  await move({ source: racing });
  expect([await names(source), await names(target)]).toEqual([
    ["ConfigMap/ironherd-moved-demo"],
    expect.arrayContaining(["Machine/first"]),
  ]);
});
