import { gunzipSync, gzipSync } from "node:zlib";
import { ConfigMap } from "@ironherd/core";
import { needs, readAsCloudInit, validateCloudConfig, validateIgnition, validateKubeadmConfig } from "@ironherd/tools";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { cloudConfig } from "../src/bootstrap/cloud-config.ts";
import { kubeadmCluster, kubeadmFleet, secret, workers } from "./support/fleet.ts";

const AWKWARD = `it's "quoted" \\ $HOME \${#list[@]} $(date) # no comment\n---\n  indented: yes\n\t日本語 ü 🦀\n...\n\n`;
const BYTES = Buffer.of(0, 159, 146, 150, 255);
const FACTS = { local_hostname: "node-1", instance_id: "i-1", ds: { meta_data: { "a-b": `o'clock: "now"` } } };
const args = [{ name: "v", value: "2" }];
const component = {
  extraArgs: args,
  extraVolumes: [{ name: "logs", hostPath: "/var/log/k", mountPath: "/log", readOnly: true }],
};

/** With every field that the format and the version have. */
function fullConfig({ format, modern }) {
  const cloudInit = format === "cloud-config";
  const node = {
    nodeRegistration: {
      name: cloudInit ? "{{ local_hostname }}" : "node-1",
      criSocket: "unix:///run/containerd/containerd.sock",
      kubeletExtraArgs: [{ name: "provider-id", value: cloudInit ? "openstack:///'{{ instance_id }}'" : "" }],
      taints: [{ key: "dedicated", value: "on", effect: "NoSchedule" }],
      ignorePreflightErrors: ["Swap"],
      imagePullPolicy: "Never",
      ...(modern && { imagePullSerial: false }),
    },
    patches: { directory: "/etc/patches" },
    timeouts: {
      controlPlaneComponentHealthCheckSeconds: 300,
      tlsBootstrapSeconds: 90,
      ...(modern && {
        discoverySeconds: 60,
        etcdAPICallSeconds: 5,
        kubeletHealthCheckSeconds: 5,
        kubernetesAPICallSeconds: 5,
      }),
    },
  };
  const localAPIEndpoint = { advertiseAddress: "10.0.0.1" };
  return {
    format,
    verbosity: 3,
    clusterConfiguration: {
      apiServer: {
        ...component,
        certSANs: ["api.example.com"],
        ...(modern && { extraEnvs: [{ name: "A", value: AWKWARD }] }),
      },
      controllerManager: component,
      scheduler: component,
      etcd: {
        local: { dataDir: "/var/lib/etcddisk/etcd", extraArgs: args, imageTag: "3.6.4-0", serverCertSANs: ["etcd"] },
      },
      dns: { imageTag: "v1.12.1" },
      imageRepository: "images.invalid/k8s",
      caCertificateValidityPeriodDays: 4_000,
      ...(modern && { encryptionAlgorithm: "ECDSA-P256", certificateValidityPeriodDays: 90 }),
    },
    initConfiguration: {
      ...node,
      localAPIEndpoint,
      skipPhases: ["addon/kube-proxy"],
      bootstrapTokens: [{ token: "abcdef.0123456789abcdef", ttlSeconds: 60 }],
    },
    joinConfiguration: { ...node, controlPlane: { localAPIEndpoint } },
    files: [
      { path: "/etc/inline", content: AWKWARD, owner: "root:0", permissions: "0600" },
      { path: "/etc/secret", contentFrom: { secret: { name: "extras", key: "text" } }, append: true },
      { path: "/etc/bytes", contentFrom: { secret: { name: "extras", key: "bytes" } } },
      { path: "/etc/zipped", content: gzipSync("{{ kept }}").toString("base64"), encoding: "gzip+base64" },
      { path: "/etc/filled", content: '{{ ds.meta_data["a-b"] }}' },
    ],
    preKubeadmCommands: [AWKWARD, "true", "- [a]: b"],
    postKubeadmCommands: ["echo 'done' > \"$OUT\""],
    users: [
      {
        name: "ops.one",
        gecos: "Zoë: 'Ops'",
        groups: "adm, docker",
        sudo: "ALL=(ALL) NOPASSWD:ALL",
        lockPassword: false,
        passwdFrom: { secret: { name: "extras", key: "hash" } },
        sshAuthorizedKeys: ["ssh-ed25519 AAAA ops@example.com"],
      },
    ],
    ntp: { enabled: true, servers: ["time.example.com"] },
    diskSetup: {
      partitions: [{ device: "/dev/sdb", tableType: "gpt", overwrite: false, layout: true }],
      filesystems: [
        { device: "/dev/sdb1", filesystem: "ext4", label: "etcd_disk", extraOpts: ["-E", "lazy_itable_init=1"] },
      ],
    },
    mounts: [["LABEL=etcd_disk", "/var/lib/etcddisk"]],
    ...(cloudInit && { bootCommands: [AWKWARD] }),
  };
}

/** For `kubeadm init`, a control-plane join and a worker's join. */
async function dataFor(format, version) {
  const config = fullConfig({ format, modern: version !== "v1.30.4" });
  const fleet = await kubeadmFleet();
  const network = {
    apiServerPort: 8443,
    pods: { cidrBlocks: ["192.168.0.0/16"] },
    services: { cidrBlocks: ["10.96.0.0/12"] },
  };
  await fleet.apply(
    ...kubeadmCluster({ replicas: 3, version, kubeadmConfigSpec: config }, { clusterNetwork: network }),
    ...workers(config, version),
    { ...secret("extras", { text: AWKWARD, hash: "$6$salt$hash\n" }), data: { bytes: BYTES.toString("base64") } },
  );
  const machines = (await fleet.settled()).filter(({ metadata }) => metadata.name.startsWith("cp-"));
  const { machineName: founder } = JSON.parse(
    (await fleet.store.get(ConfigMap, { namespace: "default", name: "demo-lock" })).data["lock-information"],
  );
  const names = (await fleet.machines()).map(({ metadata }) => metadata.name);
  const joiner = machines.find(({ metadata }) => metadata.name !== founder).metadata.name;
  expect(await fleet.secretText(founder, "format")).toBe(format);
  return Promise.all(
    [founder, joiner, names.find((name) => name.startsWith("pool-"))].map((name) => fleet.secretText(name)),
  );
}

const documentsIn = (text) => parseAllDocuments(text, { version: "1.1" }).map((document) => document.toJS());

needs("kubeadm", "validators")("bootstrap data, before the real programs", () => {
  test.each([
    ["v1.34.1", "v1beta4"],
    ["v1.30.4", "v1beta3"],
  ])("cloud-config for %s is valid, and every text arrives as it was written", async (version, api) => {
    const [configs, texts] = [[], []];
    for (const data of await dataFor("cloud-config", version)) {
      expect(data).toContain("{{ local_hostname }}");
      const { text, config } = await readAsCloudInit(data, FACTS);
      texts.push(text);
      const file = (path) => config.write_files.find((entry) => entry.path.startsWith(path));
      expect([file("/etc/inline").content, file("/etc/secret").content, config.runcmd[0], config.bootcmd[0]]).toEqual(
        Array(4).fill(AWKWARD),
      );
      expect(Buffer.from(file("/etc/bytes").content, "base64")).toEqual(BYTES);
      expect(gunzipSync(Buffer.from(file("/etc/zipped").content, "base64")).toString()).toBe("{{ kept }}");
      expect(file("/etc/filled").content).toBe(FACTS.ds.meta_data["a-b"]);
      expect(file("/etc/inline").permissions).toBe("0600");
      expect(config.runcmd.slice(1)).toEqual([
        "true",
        "- [a]: b",
        expect.stringMatching(/^kubeadm \w+ --config \S+ --v 3 && /),
        "echo 'done' > \"$OUT\"",
      ]);
      expect(config.users).toMatchObject([{ name: "ops.one", passwd: "$6$salt$hash", lock_passwd: false }]);

      const { content } = file("/run/kubeadm/");
      // This kubeadm still reads the older format, but refuses to set up so old a version.
      expect(await validateKubeadmConfig(content.replace("v1.30.4", "v1.34.1"))).toContain("ok");
      configs.push(documentsIn(content));
    }
    // The versions differ only in what is one file's content to cloud-init.
    const judged = api === "v1beta4" ? texts : texts.slice(0, 1);
    for (const verdict of await Promise.all(judged.map(validateCloudConfig)))
      expect(verdict).toContain("Valid cloud-config");
    const [[cluster, init], [controlPlane], [worker]] = configs;
    expect(configs.flat().map(({ apiVersion }) => apiVersion)).toEqual(Array(4).fill(`kubeadm.k8s.io/${api}`));
    expect(cluster).toMatchObject({
      clusterName: "demo",
      kubernetesVersion: version,
      controlPlaneEndpoint: "demo.simulated.invalid:6443",
      networking: { podSubnet: "192.168.0.0/16", serviceSubnet: "10.96.0.0/12" },
    });
    expect([init, controlPlane.controlPlane].map(({ localAPIEndpoint }) => localAPIEndpoint)).toEqual(
      Array(2).fill({ advertiseAddress: "10.0.0.1" }),
    );
    expect(worker.controlPlane).toBeUndefined();
    expect(worker.nodeRegistration.name).toBe("node-1");
    expect(JSON.stringify(worker.nodeRegistration.kubeletExtraArgs)).toContain("openstack:///'i-1'");
  });

  test("Ignition is valid without a warning, and every text arrives as it was written", async () => {
    for (const data of await dataFor("ignition", "v1.34.1")) {
      expect(await validateIgnition(data)).toBe("");
      const { storage, passwd } = JSON.parse(data);
      const file = (path) => storage.files.find((entry) => entry.path === path);
      const bytes = (path) => Buffer.from((file(path).contents ?? file(path).append[0]).source.split(",")[1], "base64");
      expect([bytes("/etc/inline"), bytes("/etc/secret")].map(String)).toEqual([AWKWARD, AWKWARD]);
      expect(bytes("/etc/bytes")).toEqual(BYTES);
      expect(file("/etc/inline")).toMatchObject({ mode: 0o600, user: { name: "root" }, group: { id: 0 } });
      expect(String(bytes("/etc/kubeadm.sh"))).toContain(`${AWKWARD}\ntrue\n- [a]: b\nkubeadm `);
      expect(String(bytes("/etc/fstab"))).toBe("LABEL=etcd_disk /var/lib/etcddisk auto defaults 0 0\n");
      expect(passwd.users).toMatchObject([{ groups: ["adm", "docker"], passwordHash: "$6$salt$hash" }]);
      expect(await validateKubeadmConfig(String(bytes("/etc/kubeadm.yml")))).toContain("ok");
    }
  });

  test("the judges do refuse what is wrong", async () => {
    await expect(validateCloudConfig("#cloud-config\nruncmd: 3\n")).rejects.toThrow("runcmd");
    await expect(
      validateIgnition('{"ignition":{"version":"3.2.0"},"storage":{"files":[{"path":"x"}]}}'),
    ).rejects.toThrow("ignition-validate failed");
    await expect(
      validateKubeadmConfig("apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\nnope: 1\n"),
    ).rejects.toThrow("nope");
  });

  test("cloud-init reads back any text", async () => {
    const pieces = [
      ..."'\"\\$#:-|>&*!%@`,[]} \t\n\r\0\u0085\u2028\ufeff\u00a0é=".split(""),
      "\n",
      "\n",
      " ",
      "---",
      "...",
      "{#",
      "#}",
      "no",
      "0644",
      "1:30",
      "1e3",
      "<<",
      "~",
      "🦀",
      "a",
    ];
    const texts = fc.sample(fc.string({ unit: fc.constantFrom(...pieces), maxLength: 8 }), { numRuns: 3_000, seed: 1 });
    const boot = {
      action: "join",
      files: [],
      users: [],
      kubeadmConfiguration: "{{ local_hostname }}",
      preKubeadmCommands: texts,
    };
    const { config } = await readAsCloudInit(cloudConfig(boot), FACTS);
    expect(config.runcmd.slice(0, -1)).toEqual(texts);
  });
});
