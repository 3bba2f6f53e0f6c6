import { eventually, needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";

needs("kubernetes")("the Kubernetes lab", () => {
  const configMaps = "/api/v1/namespaces/default/configmaps";
  let lab;
  const as = (user) => `--token=${parse(lab.kubeconfigFor(user)).users[0].user.token}`;
  const gone = (path) => eventually(`${path} to go`, async () => (await lab.request("GET", path)).status === 404);
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [{ apiVersion, kind, name, uid }];

  beforeAll(async () => {
    lab = await startKubernetes({ garbageCollector: true });
  });
  afterAll(() => lab?.stop());

  test("kubectl and plain requests see the same objects", async () => {
    const manifest = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "both" }, data: { a: "1" } };
    await lab.kubectl(["create", "-f", "-"], JSON.stringify(manifest));
    const patched = await lab.request("PATCH", `${configMaps}/both`, { data: { b: "2" } });
    expect(patched).toMatchObject({ status: 200, body: { data: { a: "1", b: "2" } } });
    await expect(lab.kubectl(["get", "configmap", "absent"])).rejects.toThrow(/"absent" not found/);
  });

  test("clients verify the server, and the server authorizes them", async () => {
    await expect(lab.kubectl(["--tls-server-name=other", "get", "--raw=/readyz"])).rejects.toThrow(/x509/);
    await expect(lab.kubectl(["--as=stranger", "get", "secrets"])).rejects.toThrow(/Forbidden/);
  });

  test("the audit log tells users apart", async () => {
    await lab.kubectl([as("manager"), "create", "configmap", "rehearsed", "--dry-run=server"]);
    await expect(lab.kubectl([as("tenant"), "get", "--raw", `${configMaps}/rehearsed`])).rejects.toThrow(/NotFound/);
    const target = { resource: "configmaps", namespace: "default", name: "rehearsed" };
    expect(await lab.requestsBy("manager")).toEqual([{ ...target, verb: "create", code: 201, dryRun: true }]);
    expect(await lab.requestsBy("tenant")).toEqual([{ ...target, verb: "get", code: 404, dryRun: false }]);
    await expect(lab.requestsBy("admin")).rejects.toThrow(/audited/);
  });

  test("deleting an owner deletes what it owns", async () => {
    const owner = await lab.request("POST", configMaps, { metadata: { name: "owner" } });
    const metadata = { name: "owned", ownerReferences: ownedBy(owner.body) };
    expect((await lab.request("POST", configMaps, { metadata })).status).toBe(201);
    await lab.request("DELETE", `${configMaps}/owner`, { propagationPolicy: "Background" });
    await gone(`${configMaps}/owned`);
  });

  needs("shared")("with upstream CRDs", () => {
    test("their kinds are served and collected", async () => {
      await lab.installUpstreamCrds(["cluster.x-k8s.io_machines", "cluster.x-k8s.io_clusters"]);
      const clusters = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/clusters";
      const owner = await lab.request("POST", configMaps, { metadata: { name: "cluster-owner" } });
      await lab.request("POST", clusters, {
        apiVersion: "cluster.x-k8s.io/v1beta2",
        kind: "Cluster",
        metadata: { name: "owned", ownerReferences: ownedBy(owner.body) },
        spec: { paused: true },
      });
      expect(await lab.kubectl(["get", "clusters,machines", "-o", "name"])).toBe("cluster.cluster.x-k8s.io/owned\n");
      await lab.request("DELETE", `${configMaps}/cluster-owner`);
      await gone(`${clusters}/owned`);
    });
  });
});
