import { ConfigMap, Secret } from "@ironherd/core";
import { newAuthority } from "@ironherd/core/pki";
import { simulatedProvider } from "@ironherd/core/testing";
import kubeadm from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { namesOf } from "../../core/test/support/fleet.ts";
import { hostedCluster, nodePool, runningHosted } from "../../core/test/support/hosted.ts";
import { BOOTSTRAP, filesIn, kubeadmCluster, kubeadmFleet, secret, workers } from "./support/fleet.ts";

const cloudConfig = (config) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "conf" }, data: { config } });
const documentsIn = (data, path) => parseAllDocuments(filesIn(data)[path]).map((document) => document.toJS());
const external = [{ name: "cloud-provider", value: "external" }];

test("a NodePool joins with kubeadm: it trusts the kubeconfig's authority, and its template's Secrets follow", async () => {
  const authority = await newAuthority("kubernetes", { now: Date.now(), days: 1 });
  const kubeconfig = JSON.stringify({
    clusters: [
      {
        name: "c",
        cluster: { server: "https://api.demo.invalid", "certificate-authority-data": btoa(authority.certificate) },
      },
    ],
    contexts: [{ name: "c", context: { cluster: "c" } }],
  });
  const template = (path) => workers({ files: [{ path, contentFrom: { secret: { name: "extra", key: "text" } } }] })[0];
  const bootstrap = { configRef: { apiGroup: BOOTSTRAP, kind: "KubeadmConfigTemplate", name: "workers" } };
  const fleet = await runningHosted(
    [
      hostedCluster({ kubeconfig: { name: "admin" }, version: "v1.34.0", cloudConfig: {} }),
      nodePool({ replicas: 1, bootstrap }),
      template("/etc/one"),
      secret("admin", { kubeconfig }),
      secret("extra", { text: "from a Secret" }),
    ],
    { providers: [simulatedProvider, kubeadm] },
  );
  const [machine] = await fleet.machines();
  const data = await fleet.text(machine.spec.bootstrap.dataSecretName);
  expect(filesIn(data)["/etc/one"]).toBe("from a Secret");
  expect(documentsIn(data, "/run/kubeadm/kubeadm-join-config.yaml")).toMatchObject([
    {
      discovery: {
        bootstrapToken: {
          apiServerEndpoint: "api.demo.invalid:6443",
          caCertHashes: [expect.stringMatching(/^sha256:/)],
        },
      },
      nodeRegistration: { kubeletExtraArgs: external },
    },
  ]);
  expect(await fleet.plan(template("/etc/two"))).toMatchObject({ totals: { replace: 1 }, notes: [] });
});

test.each([
  ["v1.32.3", external],
  ["v1.33.0", undefined],
])(
  "a control plane of %s gets the cloud config and the flags that it accepts, and no edit rolls it",
  async (version, apiServerArgs) => {
    const fleet = await kubeadmFleet();
    const [cluster, ...rest] = kubeadmCluster({ version });
    cluster.metadata.annotations = { "ironherd.io/cloud-config": "conf/config" };
    await fleet.apply(cluster, ...rest, cloudConfig("[Global]\nname = {{ not a placeholder }}\n"));
    const before = namesOf(await fleet.settled("provisioned"));
    const [data] = await fleet.data();
    expect(atob(filesIn(data)["/etc/kubernetes/cloud.conf"])).toBe("[Global]\nname = {{ not a placeholder }}\n");
    const [settings, init] = documentsIn(data, "/run/kubeadm/kubeadm.yaml");
    expect([
      settings.apiServer?.extraArgs,
      settings.controllerManager.extraArgs,
      init.nodeRegistration.kubeletExtraArgs,
    ]).toEqual([apiServerArgs, external, external]);

    await fleet.apply(cloudConfig("edited"));
    const workload = await fleet.nodes();
    await expect
      .poll(() => workload.get(ConfigMap, { namespace: "kube-system", name: "cloud-config" }))
      .toMatchObject({ data: { "cloud.conf": "edited" } });
    await fleet.quiet();
    expect(namesOf(await fleet.machines())).toEqual(before);
    expect(await fleet.get(Secret, before[0])).toBeDefined();
  },
);
