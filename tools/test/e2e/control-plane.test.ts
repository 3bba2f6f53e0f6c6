import { conditionOf, listAll, Machine } from "@ironherd/core";
import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { eventually, needs, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { intermediates } from "../../../packages/provider-kubeadm/test/support/intermediates.ts";
import { keepKillingManagers, playServers } from "../support/control-plane.ts";
import { folderCluster, folderUser, object } from "../support/kubeadm.ts";
import { toYaml } from "../support/user.ts";

const DEMO = { namespace: "default", name: "demo" };
const PATIENCE = { timeout: 240_000, interval: 100 };

const healthCheck = object("cluster.x-k8s.io/v1beta2", "MachineHealthCheck", "demo", {
  spec: {
    clusterName: "demo",
    selector: { matchLabels: { "cluster.x-k8s.io/control-plane": "" } },
    checks: { unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: 0 }] },
  },
});

function runner(kind, name, image) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name, image }] } };
  return object("apps/v1", kind, name, { spec: { selector: { matchLabels: labels }, template } });
}

const addons = [
  runner("DaemonSet", "kube-proxy", "images.invalid:5000/kube-proxy:v1.33.4"),
  runner("Deployment", "coredns", "images.invalid/coredns/coredns:v1.12.0"),
];

needs("kubernetes", "kubeadm")("a control plane on real etcd members, whose manager is killed between steps", () => {
  test("grows, upgrades, repairs, refuses to lose quorum, and keeps its data", async () => {
    const workload = await startKubernetes();
    onTestFinished(() => workload.stop());
    await workload.kubectl(["create", "-n", "kube-system", "-f", "-"], toYaml(addons));
    const user = await folderUser();
    const endpoint = { host: "127.0.0.1", port: Number(new URL(workload.url).port) };
    const { base, controlPlane } = folderCluster({ folder: user.folder, endpoint, version: "v1.33.4" });
    const kubeconfig = object("v1", "Secret", "demo-kubeconfig", {
      stringData: { value: workload.kubeconfigFor("tenant") },
    });
    const [{ certificate, key }] = intermediates("etcd-ca");
    const etcdCA = object("v1", "Secret", "demo-etcd", { stringData: { "tls.crt": certificate, "tls.key": key } });
    const declare = (spec) => {
      Object.assign(controlPlane.spec, spec);
      return user.ironherd(
        "up",
        "--no-wait",
        "--yes",
        "-f",
        user.save("demo.yaml", [...base, kubeconfig, etcdCA, healthCheck]),
      );
    };

    await declare({});
    const servers = playServers(user, workload);
    const managers = keepKillingManagers(user);
    const machines = async () => (await listAll(user.store, Machine)).items;
    const condition = async (type) => conditionOf(await user.store.get(KubeadmControlPlane, DEMO), type);
    const canary = () =>
      eventually("etcd to answer", () => servers.alive()[0].etcd.etcdctl("get", "canary", "--print-value-only"));

    /** Resolves with the Machines' names, once they are exactly etcd's members and the servers that run. */
    async function settled(count, version, without?) {
      const state = async () => ({
        failure: servers.failure() ?? managers.failure(),
        machines: (await machines()).map(({ metadata, spec, status }) => [
          metadata.name === without,
          spec.version,
          status?.phase,
        ]),
        servers: servers.alive().length,
        available: (await condition("Available"))?.status,
        // Only so that a failure says what was waited for.
        waiting: (await Promise.all(["ScalingUp", "RollingOut", "Remediating"].map(condition))).filter(
          (found) => found?.status === "True",
        ),
      });
      const wanted = {
        failure: undefined,
        machines: Array(count).fill([false, version, "Running"]),
        servers: count,
        available: "True",
        waiting: [],
      };
      await expect.poll(state, PATIENCE).toEqual(wanted);
      const names = (await machines()).map(({ metadata }) => metadata.name).sort();
      expect(await servers.memberNames()).toEqual(names);
      expect(
        user
          .instances()
          .map(({ name }) => name)
          .sort(),
      ).toEqual(names);
      return names;
    }

    await settled(1, "v1.33.4");
    await servers.alive()[0].etcd.etcdctl("put", "canary", "sings");
    await declare({ replicas: 3 });
    const first = await settled(3, "v1.33.4");
    const published = async () =>
      (await machines()).map(({ metadata, status }) => [metadata.name, new Date(status.certificatesExpiryDate)]);
    await expect
      .poll(async () => Object.fromEntries(await published()), PATIENCE)
      .toEqual(Object.fromEntries(servers.alive().map(({ name, api }) => [name, api.expiry])));

    await declare({ version: "v1.34.1" });
    const second = await settled(3, "v1.34.1");
    expect(second.filter((name) => first.includes(name))).toEqual([]);
    expect(await canary()).toBe("sings\n");
    expect(servers.history.handovers).toBeGreaterThan(0);
    await declare({ kubeadmConfigSpec: { clusterConfiguration: { dns: { imageTag: "v1.12.1" } } } });
    await expect
      .poll(() => workload.kubectl(["get", "ds,deploy", "-n", "kube-system", "-o", "jsonpath={.items[*].spec..image}"]))
      .toBe("images.invalid:5000/kube-proxy:v1.34.1 images.invalid/coredns/coredns:v1.12.1");
    expect(await settled(3, "v1.34.1")).toEqual(second);

    const [victim] = servers.alive();
    await servers.killEtcd(victim);
    await servers.setReady(victim.name, "False");
    const third = await settled(3, "v1.34.1", victim.name);
    expect(await canary()).toBe("sings\n");

    // One member dies unnoticed by the health check, and another Machine, whose member is fine, is to be repaired.
    const [, dead, sick] = servers.alive();
    await servers.killEtcd(dead);
    const markSick = { metadata: { annotations: { "cluster.x-k8s.io/remediate-machine": "" } } };
    await user.store.patch(Machine, { namespace: "default", name: sick.name }, markSick);
    const risk = "etcd would have 1 healthy of 2 members, which is no quorum";
    const reason = async () => (await condition("Remediating")).message;
    await expect.poll(reason, PATIENCE).toContain(`Machine ${sick.name} is not replaced, as ${risk}`);
    await user.ironherd("delete", "machine", sick.name, "--yes", "--no-wait");
    await expect.poll(reason, PATIENCE).toContain(`Machine ${sick.name} is kept, as ${risk}`);
    expect(await servers.memberNames()).toEqual(third);
    expect(user.instances()).toHaveLength(3);
    expect(await canary()).toBe("sings\n");

    await Promise.all([servers.stop(), managers.stop()]);
    expect(servers.history).toMatchObject({
      inits: 1,
      peak: 4,
      joinedAt: [...Array(2).fill("v1.33.4"), ...Array(4).fill("v1.34.1")],
      terminatedAsMember: [],
    });
    expect(managers.killedAfter).toEqual(expect.arrayContaining(["Created", "Deleting", "Removed", "Let"]));
    await user.ironherd("delete", "cluster", "demo", "--yes");
    expect(user.instances()).toEqual([]);
  }, 900_000);
});
