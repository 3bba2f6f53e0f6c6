import { needs, validateCloudConfig, validateKubeadmConfig } from "@ironherd/tools";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { kubeadmCluster, kubeadmFleet, workers } from "./support/fleet.ts";

async function workerData(config) {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ replicas: 1, version: "v1.34.1" }), ...workers(config, "v1.34.1"));
  const worker = (await fleet.settled()).find(({ metadata }) => metadata.name.startsWith("pool-"));
  const text = await fleet.secretText(worker.metadata.name);
  const data = parse(text);
  return { text, data, content: (path) => data.write_files.find((file) => file.path === path).content };
}

test("a template is rendered with the control plane's version, and other files are not", async () => {
  const { content } = await workerData({
    files: [
      { path: "/a", contentFormat: "Template", content: "{{ .controlPlane.version }}" },
      { path: "/b", contentFormat: "Raw", content: "{{ local_hostname }}" },
    ],
  });
  expect([content("/a"), content("/b")]).toEqual(["v1.34.1", "{{ local_hostname }}"]);
});

needs("kubeadm", "validators")("as kubeadm and cloud-init read it", () => {
  test("a declared discovery kubeconfig gets the cluster's endpoint and authority", async () => {
    const file = { kubeConfigPath: "/etc/discovery.conf", kubeConfig: { user: { exec: { command: "login" } } } };
    const { content } = await workerData({ joinConfiguration: { discovery: { file } } });
    const { clusters, users } = parse(content(file.kubeConfigPath));
    expect(clusters[0].cluster.server).toMatch(/^https:\/\/.+:\d+$/);
    expect(atob(clusters[0].cluster["certificate-authority-data"])).toContain("BEGIN CERTIFICATE");
    expect(users[0].user.exec).toMatchObject({ command: "login", interactiveMode: "Never" });
    const join = content("/run/kubeadm/kubeadm-join-config.yaml");
    expect(parse(join).discovery).toEqual({ file: { kubeConfigPath: file.kubeConfigPath } });
    // kubeadm requires the file to exist.
    await validateKubeadmConfig(join.replace(file.kubeConfigPath, "/dev/null"));
  });

  test("a partition's type is given by its code", async () => {
    const diskLayout = [{ percentage: 60 }, { percentage: 40, partitionType: "LinuxSwap" }];
    const { text, data } = await workerData({ diskSetup: { partitions: [{ device: "/dev/sdb", diskLayout }] } });
    expect(data.disk_setup["/dev/sdb"].layout).toEqual([60, [40, 82]]);
    await validateCloudConfig(text);
  });
});
