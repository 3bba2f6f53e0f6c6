import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, expect, test } from "vitest";
import { object } from "../support/kubeadm.ts";
import { startManager } from "../support/manager.ts";
import { newUser, toYaml } from "../support/user.ts";

const configMap = (name, data, namespace?) => ({
  ...object("v1", "ConfigMap", name, { data }),
  metadata: { name, namespace },
});

const resourceSet = (name, strategy, ...resources) =>
  object("addons.cluster.x-k8s.io/v1beta1", "ClusterResourceSet", name, {
    spec: { strategy, clusterSelector: { matchLabels: { cni: "ours" } }, resources },
  });

const WIDGETS = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", {
  spec: {
    group: "example.com",
    scope: "Cluster",
    names: { kind: "Widget", plural: "widgets" },
    versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }],
  },
});

/** Out of order on purpose: each object comes before the one that it needs. */
const addons = (value) => [
  configMap("once", {
    "a.yaml": toYaml([configMap("once", { value }, "addon"), object("example.com/v1", "Widget", "w", {})]),
    "b.yaml": toYaml([object("v1", "Namespace", "addon", {}), WIDGETS]),
  }),
  object("v1", "Secret", "always", {
    type: "addons.cluster.x-k8s.io/resource-set",
    stringData: { all: JSON.stringify([configMap("always", { value })]) },
  }),
  object("v1", "Secret", "private", { stringData: { all: toYaml([configMap("leaked", {})]) } }),
  resourceSet("once", "ApplyOnce", { kind: "ConfigMap", name: "once" }),
  resourceSet("always", "Reconcile", { kind: "Secret", name: "private" }, { kind: "Secret", name: "always" }),
];

needs("kubernetes")("on a real API server", () => {
  let lab;
  beforeAll(async () => {
    lab = await startKubernetes();
  });
  afterAll(() => lab?.stop());

  test("ClusterResourceSets reach the clusters that they choose, once or after every change", async () => {
    const user = newUser();
    const value = async (namespace, name) =>
      (await lab.request("GET", `/api/v1/namespaces/${namespace}/configmaps/${name}`)).body.data?.value;
    const clusters = [
      ["chosen", { cni: "ours" }],
      ["other", {}],
    ].flatMap(([name, labels]) => [
      { apiVersion: "cluster.x-k8s.io/v1beta2", kind: "Cluster", metadata: { name, labels }, spec: {} },
      object("v1", "Secret", `${name}-kubeconfig`, { stringData: { value: lab.kubeconfigFor("tenant") } }),
    ]);
    await user.ironherd("up", "--no-wait", "-f", user.save("all.yaml", [...clusters, ...addons("one")]));
    const manager = user.start(["run"]);
    const verdicts = async () =>
      (await user.list("clusterresourcesets")).map(({ status }) => status?.conditions[0].message);
    await expect
      .poll(verdicts)
      .toEqual(["Cluster chosen: Secret private: its type must be addons.cluster.x-k8s.io/resource-set", ""]);
    await manager.kill();
    expect([await value("addon", "once"), await value("default", "always")]).toEqual(["one", "one"]);
    expect(await lab.kubectl(["get", "widgets", "-o", "name"])).toBe("widget.example.com/w\n");
    expect((await lab.request("GET", "/api/v1/namespaces/default/configmaps/leaked")).status).toBe(404);

    await lab.kubectl(["delete", "widget", "w"]);
    await user.ironherd("up", "-f", user.save("addons.yaml", addons("two")));
    expect([await value("addon", "once"), await value("default", "always")]).toEqual(["one", "two"]);
    expect(await lab.kubectl(["get", "widgets", "-o", "name"])).toBe("");
    const applied = (name) => ({ clusterResourceSetName: name, resources: [{ name, applied: true }] });
    expect(await user.list("clusterresourcesetbindings")).toMatchObject([
      { spec: { clusterName: "chosen", bindings: [applied("always"), applied("once")] } },
    ]);
  });

  /** The API server checks every object and status that the controllers write. */
  async function lifeOfACluster(name) {
    const user = newUser({ env: { KUBECONFIG: lab.kubeconfig }, flags: ["--provider", "simulated"] });
    await user.ironherd("install", "--crds-only");
    const { stdout } = await user.ironherd("generate", "cluster", name, "-i", "simulated", "--worker-machine-count=1");
    const manager = await startManager(lab, user, [], ["--provider", "simulated"]);
    await lab.kubectl(["apply", "-f", "-"], stdout);
    await lab.kubectl(["scale", `kubeadmcontrolplane/${name}-control-plane`, "--replicas=3"]);
    const row = async () => (await lab.kubectl(["get", "kcp", "--no-headers"])).split(/\s+/).slice(2, 9).join(" ");
    await expect.poll(row, { interval: 250 }).toBe("True 3 3 3 3 3 true");
    await lab.kubectl(["delete", "cluster", name, "--timeout=120s"]);
    const { stderr } = await manager.kill("SIGTERM");
    const errors = stderr.split("\n").filter((line) => line.includes('"level":"error"'));
    return { errors, left: await lab.kubectl(["get", "machines,kubeadmconfigs,kcp", "-o", "name"]) };
  }

  test("a kubeadm cluster lives under our CRDs", async () => {
    expect(await lifeOfACluster("ours")).toEqual({ errors: [], left: "" });
  });

  needs("shared")("with upstream's CRDs", () => {
    test("it lives under those too", async () => {
      const crds = [
        ["cluster.x-k8s.io", "machines"],
        ["bootstrap.cluster.x-k8s.io", "kubeadmconfigs"],
        ["bootstrap.cluster.x-k8s.io", "kubeadmconfigtemplates"],
        ["controlplane.cluster.x-k8s.io", "kubeadmcontrolplanes"],
      ];
      await lab.kubectl([
        "delete",
        "crd",
        "--ignore-not-found",
        ...crds.map(([group, plural]) => `${plural}.${group}`),
      ]);
      await lab.installUpstreamCrds(crds.map((parts) => parts.join("_")));
      expect(await lifeOfACluster("theirs")).toEqual({ errors: [], left: "" });
    });
  });
});
