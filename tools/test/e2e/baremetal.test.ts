import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import * as core from "@ironherd/core";
import baremetal, { BareMetalHost, Metal3Machine } from "@ironherd/provider-baremetal";
import kubeadm from "@ironherd/provider-kubeadm";
import {
  eventually,
  needs,
  readAsCloudInit,
  readConfigDrive,
  repositoryFolder,
  sharedFolder,
  startHost,
  startKubernetes,
  startRedfish,
} from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { intercepted, newFleet } from "../../../packages/core/test/support/fleet.ts";
import { cluster, hostsOf, ISO, machine, secret } from "../../../packages/provider-baremetal/test/support/objects.ts";

const { Cluster, Machine, Node } = core;
const providers = [baremetal, kubeadm];
const env = { IRONHERD_BAREMETAL_DATA_LISTEN: "127.0.0.1:0" };

/** No Pod runs here, so the kubelet is excused from cgroups and iptables, and it serves nothing. */
const KUBELET = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  cgroupsPerQOS: false,
  enforceNodeAllocatable: ["none"],
  makeIPTablesUtilChains: false,
  failSwapOn: false,
  oomScoreAdj: 0,
  enableServer: false,
  healthzPort: 0,
};

needs("kubernetes")("on real API servers", () => {
  let management, workload;
  beforeAll(async () => void ([management, workload] = await Promise.all([startKubernetes(), startKubernetes()])));
  afterAll(() => Promise.all([management?.stop(), workload?.stop()]));

  const open = async ({ kubeconfig }) => {
    const store = await core.openStore(core.chooseStore({ kubeconfig }, {}));
    onTestFinished(() => store.close());
    return store;
  };

  /** Metal3's own CRD for hosts where it can be had, since it is the stricter. */
  async function newSite(systems) {
    if (sharedFolder()) await management.installUpstreamCrds(["metal3.io_baremetalhosts"]);
    const [store, nodes, lab] = await Promise.all([open(management), open(workload), startRedfish({ systems })]);
    onTestFinished(() => lab.stop());
    const fleet = await newFleet({ store, providers, clock: core.systemClock });
    await core.installCrds(store, fleet.registry);
    const hosts = hostsOf(lab, { spec: { online: false } });
    return { ...fleet, nodes, lab, hosts, kubeconfig: workload.kubeconfigFor("tenant") };
  }

  const inNamespace = (namespace, objects) =>
    objects.map((one) => ({ ...one, metadata: { ...one.metadata, namespace } }));

  /** What cloud-init makes of the config drive that a server booted with. */
  async function boot(server) {
    const image = await (await fetch(server.boots[0].images[1])).arrayBuffer();
    const { userData, metaData } = await readConfigDrive(Buffer.from(image));
    return (await readAsCloudInit(userData, { ds: { meta_data: metaData } })).config;
  }

  needs(
    "shared",
    "validators",
    "bmc",
  )("upstream's template", () => {
    test("runs unchanged, and a Node that registers late gets its Machine's provider ID with no timer running", async () => {
      const site = await newSite(2);
      const { store, nodes, lab, registry } = site;
      const variables = {
        CLUSTER_APIENDPOINT_HOST: "127.0.0.1",
        CLUSTER_APIENDPOINT_PORT: new URL(workload.url).port,
        IMAGE_URL: ISO,
        IMAGE_FORMAT: "live-iso",
        IMAGE_CHECKSUM: `${ISO}.sha256sum`,
        IMAGE_CHECKSUM_TYPE: "sha256",
        CTLPLANE_KUBEADM_EXTRA_CONFIG: "",
        WORKERS_KUBEADM_EXTRA_CONFIG: "",
      };
      const template = {
        name: "metal3.yaml",
        text: readFileSync(join(sharedFolder(), "upstream/templates/metal3.yaml"), "utf8"),
      };
      const values = { clusterName: "demo", kubernetesVersion: "v1.34.0", workerMachineCount: 1, env: variables };
      await site.apply(
        secret("demo-kubeconfig", { value: site.kubeconfig }),
        ...site.hosts,
        ...core.generateCluster(template, values, registry).objects,
      );
      // Its clock can be stopped. Whatever happens then was caused by a watch, and by no poll or retry.
      const timers = { stopped: false };
      const held = [];
      const after = (schedule, ms, callback) => schedule(ms, () => (timers.stopped ? held.push(callback) : callback()));
      site.manage({ env, namespace: "default", leaseSeconds: 600, clock: intercepted(core.systemClock, { after }) });

      const kubeadmConfig = {
        metadata: { namespace: "kube-system", name: "kubeadm-config" },
        data: { ClusterConfiguration: "{}" },
      };
      for (const role of ["control plane", "worker"]) {
        const waiting = await eventually(`the ${role}`, async () =>
          (await site.machines()).find(
            (one) => one.spec.providerID && core.conditionOf(one, "NodeReady")?.message.includes("Waiting for a Node"),
          ),
        );
        const server = lab.servers.find(({ id }) => waiting.spec.providerID.includes(`/${id}/`));
        const { content } = (await boot(server)).write_files.find(({ path }) => /kubeadm.*\.yaml$/.test(path));
        const { name, kubeletExtraArgs } = parseAllDocuments(content)
          .map((one) => one.toJS().nodeRegistration)
          .find(Boolean);
        const labels = Object.fromEntries([
          kubeletExtraArgs.find((flag) => flag.name === "node-labels").value.split("="),
        ]);
        expect([name, labels]).toEqual([
          server.id,
          { "metal3.io/uuid": (await site.get(BareMetalHost, server.id)).metadata.uid },
        ]);

        if (role === "control plane") await nodes.create(core.ConfigMap, kubeadmConfig);
        timers.stopped = true;
        const node = await nodes.create(Node, { metadata: { name, labels } });
        const registeredAt = performance.now();
        for await (const { object } of nodes.watch(Node, { name, resourceVersion: node.metadata.resourceVersion }))
          if (object?.spec.providerID) break;
        console.log(`The ${role}'s Node had its provider ID after ${Math.round(performance.now() - registeredAt)} ms`);
        timers.stopped = false;
        for (const callback of held.splice(0)) callback();
        expect((await nodes.get(Node, { name })).spec.providerID).toBe(waiting.spec.providerID);
        await expect.poll(async () => (await site.get(Machine, waiting.metadata.name)).status.phase).toBe("Running");
      }
      expect(
        (await site.list(Metal3Machine)).map(({ metadata }) => metadata.annotations["metal3.io/BareMetalHost"]).sort(),
      ).toEqual(["default/node0", "default/node1"]);

      await store.delete(Cluster, { namespace: "default", name: "demo" });
      await expect.poll(() => site.machines()).toEqual([]);
      expect(lab.servers.map(({ power, boots }) => [power, boots.length])).toEqual([
        ["Off", 1],
        ["Off", 1],
      ]);
    });
  });

  needs(
    "kubeadm",
    "host",
    "validators",
    "bmc",
  )("a real kubelet", () => {
    test("registers with no provider ID, and is given its Machine's", async () => {
      const [site, host] = await Promise.all([newSite(1), startHost()]);
      onTestFinished(() => host.stop());
      const ref = { namespace: "kubelet", name: "one" };
      const value =
        '## template: jinja\n#cloud-config\nruncmd: ["--hostname-override=real", "--node-labels=metal3.io/uuid={{ ds.meta_data.uuid }}"]\n';
      const secrets = [secret("demo-bootstrap", { value }), secret("demo-kubeconfig", { value: site.kubeconfig })];
      await site.apply(
        ...inNamespace(ref.namespace, [...cluster().slice(0, 2), ...secrets, ...site.hosts, ...machine("one")]),
      );
      site.manage({ env, namespace: ref.namespace });

      await host.reach(Number(new URL(workload.url).port));
      await host.write("/run/kubeconfig", workload.kubeconfigFor("admin"));
      await host.write("/run/kubelet.json", JSON.stringify(KUBELET));
      await host.write(
        "/etc/cni/net.d/10-lo.conflist",
        '{"cniVersion":"0.4.0","name":"lo","plugins":[{"type":"loopback"}]}',
      );
      await host.write(
        "/run/containerd.toml",
        'version = 2\n[plugins."io.containerd.internal.v1.opt"]\npath = "/run/opt"\n',
      );
      await host.start({ program: "containerd", args: ["-c", "/run/containerd.toml"], ready: /successfully booted/ });
      const providerID = await eventually(
        "the provider ID",
        async () => (await site.store.get(Machine, ref)).spec.providerID,
      );
      const { runcmd: flags } = await boot(site.lab.servers[0]);
      const args = ["--kubeconfig=/run/kubeconfig", "--config=/run/kubelet.json", "--node-ip=10.255.0.1", ...flags];
      await host.start({ program: "kubelet", args, ready: /Successfully registered node/ });

      await expect.poll(async () => core.isTrue(await site.store.get(Machine, ref), "Ready")).toBe(true);
      const { spec, status } = await site.nodes.get(Node, { name: "real" });
      expect([providerID, spec.providerID]).toEqual(Array(2).fill("metal3://kubelet/node0/one"));
      expect(status.nodeInfo.containerRuntimeVersion).toMatch(/^containerd:/);
    });
  });
});

test("the example runs on the simulator", async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ["examples/baremetal.mjs"], { cwd: repositoryFolder });
  expect(stdout).toMatch(/metal3:\/\/default\/node\d\/metal-workers-/);
  expect(stdout.match(/booted from Cd/g)).toHaveLength(2);
  expect(stdout).toContain("node0 is Off, node1 is Off, node2 is Off");
});
