import { Machine, Secret, secretBytes } from "@ironherd/core";
import { eventually, HOST_ADDRESS, HOST_NAME, needs, readAsCloudInit, startHost } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { folderCluster, folderUser } from "../support/kubeadm.ts";
import { CLI } from "../support/user.ts";

const PKI = "/etc/kubernetes/pki";
const criSocket = "unix:///run/containerd/containerd.sock";

/** No Pod runs here, so the kubelet is excused from cgroups and iptables. */
const KUBELET_PATCH = {
  cgroupDriver: "cgroupfs",
  cgroupsPerQOS: false,
  enforceNodeAllocatable: ["none"],
  makeIPTablesUtilChains: false,
  failSwapOn: false,
  oomScoreAdj: 0,
  resolvConf: "/etc/resolv.conf",
};

const workerConfig = {
  files: [
    { path: "/etc/kubeadm-patches/kubeletconfiguration+merge.json", content: JSON.stringify(KUBELET_PATCH) },
    {
      path: "/etc/cni/net.d/10-lo.conflist",
      content: '{"cniVersion":"0.4.0","name":"lo","plugins":[{"type":"loopback"}]}',
    },
  ],
  preKubeadmCommands: [`echo 'für "{{ local_hostname }}"' > /run/greeting`],
  joinConfiguration: {
    skipPhases: ["preflight"],
    patches: { directory: "/etc/kubeadm-patches" },
    nodeRegistration: {
      name: "{{ local_hostname }}",
      criSocket,
      kubeletExtraArgs: [{ name: "provider-id", value: "folder:///{{ instance_id }}" }],
    },
  },
};

const controlPlaneConfig = {
  initConfiguration: {
    localAPIEndpoint: { advertiseAddress: HOST_ADDRESS },
    nodeRegistration: { name: "founder", criSocket },
  },
};

/** Writes the files as cloud-init would, and returns the commands. */
async function boot(host, userData, identity) {
  const { config } = await readAsCloudInit(userData, { local_hostname: HOST_NAME, instance_id: identity });
  for (const { path, content, permissions = "0644" } of config.write_files)
    await host.write(path, content, Number.parseInt(permissions, 8));
  return config.runcmd;
}

/** `kubeadm init` phase by phase, with plain processes where it would start Pods. */
async function initWithoutPods(host) {
  const phase = (name) => host.sh(`kubeadm init phase ${name} --config /run/kubeadm/kubeadm.yaml`);
  for (const name of ["certs all", "kubeconfig admin", "kubeconfig super-admin"]) await phase(name);
  // The servers keep their own copy, since the worker is to start from an empty /etc/kubernetes.
  await host.sh(`cp -r ${PKI} /run/pki; cp /etc/kubernetes/super-admin.conf /run/admin.conf`);
  const start = (program, flags, ready) => host.start({ program, args: flags.trim().split(/\s+/), ready });
  await start(
    "etcd",
    `--data-dir=/var/lib/etcd --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:2380
     --listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379 --client-cert-auth
     --cert-file=/run/pki/etcd/server.crt --key-file=/run/pki/etcd/server.key --trusted-ca-file=/run/pki/etcd/ca.crt`,
    /ready to serve client requests/,
  );
  await start(
    "kube-apiserver",
    `--etcd-servers=https://127.0.0.1:2379 --etcd-cafile=/run/pki/etcd/ca.crt
     --etcd-certfile=/run/pki/apiserver-etcd-client.crt --etcd-keyfile=/run/pki/apiserver-etcd-client.key
     --advertise-address=${HOST_ADDRESS} --bind-address=${HOST_ADDRESS} --service-cluster-ip-range=10.96.0.0/12
     --tls-cert-file=/run/pki/apiserver.crt --tls-private-key-file=/run/pki/apiserver.key
     --client-ca-file=/run/pki/ca.crt --requestheader-client-ca-file=/run/pki/front-proxy-ca.crt
     --service-account-key-file=/run/pki/sa.pub --service-account-signing-key-file=/run/pki/sa.key
     --service-account-issuer=https://localhost --authorization-mode=Node,RBAC --enable-bootstrap-token-auth
     --enable-admission-plugins=NodeRestriction`,
    /Serving securely on/,
  );
  const kubectl = (args, input?) => host.sh(`kubectl --kubeconfig /run/admin.conf ${args}`, input);
  await eventually("the API server", () => kubectl("get --raw /readyz"), { timeoutMs: 120_000 });
  await start(
    "kube-controller-manager",
    `--kubeconfig=/run/admin.conf --secure-port=0 --leader-elect=false
     --controllers=bootstrapsigner,tokencleaner,csrapproving,csrsigning
     --cluster-signing-cert-file=/run/pki/ca.crt --cluster-signing-key-file=/run/pki/ca.key`,
    /Started controller/,
  );
  const founder = { name: "founder", labels: { "kubernetes.io/hostname": "founder" }, annotations: { stand: "in" } };
  await kubectl("create -f -", JSON.stringify({ apiVersion: "v1", kind: "Node", metadata: founder }));
  for (const name of ["upload-config all", "bootstrap-token"]) await phase(name);
  await host.sh("rm -r /etc/kubernetes /run/kubeadm");
}

/** What kubeadm's systemd unit does. */
const KUBELET_UNIT = `
echo waiting
until [ -s /var/lib/kubelet/kubeadm-flags.env ] && [ -s /var/lib/kubelet/config.yaml ]; do sleep 0.1; done
while :; do
  . /var/lib/kubelet/kubeadm-flags.env
  kubelet --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --kubeconfig /etc/kubernetes/kubelet.conf \\
    --config /var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
  sleep 0.5
done`;

needs(
  "kubernetes",
  "kubeadm",
  "validators",
  "host",
)("a real kubelet", () => {
  test("joins a real API server that runs on our certificates, and its Machine turns Running", async () => {
    const user = await folderUser();
    const host = await startHost();
    onTestFinished(() => host.stop());
    const version = /v[\d.]+/.exec(await host.sh("kubeadm version -o short"))[0];
    const endpoint = { host: HOST_ADDRESS, port: 6443 };
    const { base, workers } = folderCluster({
      folder: user.folder,
      endpoint,
      version,
      controlPlaneConfig,
      workerConfig,
    });
    await user.ironherd("up", "--no-wait", "-f", user.save("demo.yaml", [...base, ...workers]));
    await host.start({ program: process.execPath, args: [CLI, "run", ...user.flags], ready: /leading/ });

    const founder = await eventually("the first instance", () => user.instances()[0]);
    expect(await boot(host, founder.userData, founder.identity)).toEqual([expect.stringMatching(/^kubeadm init /)]);
    expect(user.instances()).toHaveLength(1);
    await initWithoutPods(host);

    const worker = await eventually("the worker's instance", () =>
      user.instances().find(({ controlPlane }) => !controlPlane),
    );
    const ref = { namespace: "default", name: worker.name };
    const userData = secretBytes(await user.store.get(Secret, ref), "value").toString();
    expect(userData).toBe(worker.userData);
    expect(userData).not.toContain("PRIVATE KEY");
    const commands = await boot(host, userData, worker.identity);
    await host.write(
      "/run/containerd.toml",
      'version = 2\n[plugins."io.containerd.internal.v1.opt"]\npath = "/run/opt"\n',
    );
    await host.start({ program: "containerd", args: ["-c", "/run/containerd.toml"], ready: /successfully booted/ });
    await host.start({ program: "sh", args: ["-c", KUBELET_UNIT], ready: /waiting/ });
    await host.sh(commands.join("\n"));
    expect(await host.sh("cat /run/greeting /run/cluster-api/bootstrap-success.complete")).toBe(
      'für "node1"\nsuccess\n',
    );

    await expect
      .poll(async () => (await user.store.get(Machine, ref)).status)
      .toMatchObject({
        phase: "Running",
        nodeRef: { name: HOST_NAME },
        conditions: expect.arrayContaining([expect.objectContaining({ type: "Ready", status: "True" })]),
      });
    await host.write("/run/ours.conf", (await user.ironherd("kubeconfig", "demo")).stdout);
    const node = JSON.parse(await host.sh(`kubectl --kubeconfig /run/ours.conf get node ${HOST_NAME} -o json`));
    expect(node.spec.providerID).toBe(worker.providerID);
    expect(node.status.conditions).toContainEqual(
      expect.objectContaining({ type: "Ready", status: "True", reason: "KubeletReady" }),
    );
    expect((node.spec.taints ?? []).filter(({ key }) => key.endsWith("/uninitialized"))).toEqual([]);
  });
});
