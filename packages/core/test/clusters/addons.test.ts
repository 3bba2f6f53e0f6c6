import { ClusterResourceSet, ConfigMap } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { expect, test } from "vitest";
import { cluster, intercepted, newFleet } from "../support/fleet.ts";

const addon = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "addon" } };

test("add-ons wait for the Service kubernetes", async () => {
  const api = { service: undefined, created: [] };
  const openWorkload = async (...args) => {
    const store = intercepted(await simulatedProvider.cluster.openWorkload(...args), {
      get: async (get, type, ref) =>
        `${type.kind} ${ref.namespace}/${ref.name}` === "Service default/kubernetes" ? api.service : get(type, ref),
      discover: async () => ConfigMap,
      create: async (_, __, object) => api.created.push(object.metadata.name),
    });
    return new Proxy(store, { get: (_, name) => (name === "home" ? "kubernetes" : store[name]) });
  };
  const fleet = await newFleet({
    providers: [{ ...simulatedProvider, cluster: { ...simulatedProvider.cluster, openWorkload } }],
  });
  const [declared, ...rest] = cluster();
  await fleet.apply(
    { ...declared, metadata: { name: "demo", labels: { cni: "ours" } } },
    ...rest,
    { ...addon, data: { all: JSON.stringify(addon) } },
    {
      apiVersion: "addons.cluster.x-k8s.io/v1beta2",
      kind: "ClusterResourceSet",
      metadata: { name: "set" },
      spec: { clusterSelector: { matchLabels: { cni: "ours" } }, resources: [{ kind: "ConfigMap", name: "addon" }] },
    },
  );
  fleet.manage();
  const applied = () => fleet.condition(ClusterResourceSet, "set", "ResourcesApplied");
  await expect
    .poll(async () => (await applied())?.message, { timeout: 15_000 })
    .toContain("the Service default/kubernetes");
  expect(api.created).toEqual([]);
  api.service = {};
  await expect.poll(applied).toMatchObject({ status: "True" });
  expect(api.created).toEqual(["addon"]);
});
