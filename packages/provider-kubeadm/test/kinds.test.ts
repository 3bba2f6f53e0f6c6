import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ClusterResourceSet, generateCluster, prepareManifests, templateVariables } from "@ironherd/core";
import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { needs, sharedFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { INFRA, sourceOf } from "../../core/test/support/fleet.ts";
import { controlPlane, kubeadmCluster, kubeadmFleet } from "./support/fleet.ts";

const config = (kubeadmConfigSpec) => ({ kubeadmConfigSpec });
const flatcar = (additionalConfig, more = {}) =>
  config({ format: "ignition", ignition: { containerLinuxConfig: { additionalConfig, ...more } } });

test.each([
  [{ replicas: 2 }, "spec.replicas must be odd"],
  [{ replicas: 0 }, "spec.replicas must be at least 1"],
  [{ version: "1.34" }, "spec.version must be a full version"],
  [{ version: "v1.20.0" }, "spec.version must be v1.24 or later"],
  [{ rollout: { strategy: { rollingUpdate: { maxSurge: 0 } } } }, "maxSurge can be 0 only with 3 replicas"],
  [{ machineNaming: { template: "{{ .kubeadmControlPlane.name }}" } }, "must contain {{ .random }}"],
  [
    { version: "v1.30.0", ...config({ clusterConfiguration: { apiServer: { extraEnvs: [{ name: "A" }] } } }) },
    "apiServer.extraEnvs needs Kubernetes v1.31",
  ],
  [flatcar("x"), "additionalConfig must be a mapping"],
  [flatcar("a: [\n"), "additionalConfig is not YAML"],
  [flatcar("storage: {files: [{path: etc/a}]}"), "at storage.files[0].path must be an absolute path"],
  [flatcar("storage: {files: [{path: /a, contents: {local: b}}]}"), "contents.local is not implemented"],
  [flatcar("systemd: {unit: []}", { strict: true }), "at systemd.unit is not a known field; did you mean units?"],
  [config({ ...flatcar("systemd: {}").kubeadmConfigSpec, format: "cloud-config" }), "needs format: ignition"],
  [config({ format: "ignition", ignition: { version: "2.3" } }), "ignition.version is not a known field"],
  [config({ format: "ignition", bootCommands: ["true"] }), "bootCommands needs cloud-init"],
  [config({ files: [{ path: "/a" }, { path: "/a" }] }), "files[1].path is that of an earlier file"],
  [config({ files: [{ path: "/a", content: "not base64!", encoding: "base64" }] }), "files[0].content must be base64"],
  [config({ preKubeadmCommand: [] }), "did you mean preKubeadmCommands?"],
])("refuses %j", async (spec, message) => {
  const fleet = await kubeadmFleet();
  await expect(fleet.apply(...kubeadmCluster(spec))).rejects.toThrow(message);
});

test("v1beta1 is stored as the v1beta2 that says the same", async () => {
  const fleet = await kubeadmFleet();
  const spec = {
    version: "v1.34.0",
    machineTemplate: {
      infrastructureRef: { apiVersion: `${INFRA}/v1alpha1`, kind: "SimulatedMachineTemplate", name: "small" },
      nodeDrainTimeout: "2m",
      metadata: {},
    },
    rolloutStrategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1 } },
    remediationStrategy: { maxRetry: 2, retryPeriod: "1m" },
    kubeadmConfigSpec: {
      clusterConfiguration: {
        apiServer: { extraArgs: { b: "", a: "1" }, timeoutForControlPlane: "20m" },
        networking: {},
        dns: {},
        kind: "ClusterConfiguration",
      },
      initConfiguration: { localAPIEndpoint: { bindPort: 0 }, nodeRegistration: { taints: [] } },
      joinConfiguration: { discovery: { timeout: "30s" } },
    },
  };
  await fleet.apply(...kubeadmCluster().slice(0, -1), {
    ...controlPlane(),
    apiVersion: "controlplane.cluster.x-k8s.io/v1beta1",
    spec,
  });
  expect((await fleet.get(KubeadmControlPlane, "cp")).spec).toEqual({
    version: "v1.34.0",
    machineTemplate: {
      spec: { ...controlPlane().spec.machineTemplate.spec, deletion: { nodeDrainTimeoutSeconds: 120 } },
    },
    rollout: { strategy: spec.rolloutStrategy },
    remediation: { maxRetry: 2, retryPeriodSeconds: 60 },
    kubeadmConfigSpec: {
      clusterConfiguration: {
        apiServer: {
          extraArgs: [
            { name: "a", value: "1" },
            { name: "b", value: "" },
          ],
        },
      },
      initConfiguration: {
        nodeRegistration: { taints: [] },
        timeouts: { controlPlaneComponentHealthCheckSeconds: 1_200 },
      },
      joinConfiguration: { timeouts: { tlsBootstrapSeconds: 30 } },
    },
  });
});

needs("shared")("upstream's templates", () => {
  test.each([
    ["aws", 6],
    ["metal3", 2],
    ["openstack", 2],
    ["openstack-without-lb", 2],
  ])("the kubeadm and add-on objects of %s are accepted unchanged", async (name, count) => {
    const fleet = await kubeadmFleet();
    const template = { name, text: readFileSync(join(sharedFolder(), `upstream/templates/${name}.yaml`), "utf8") };
    const values = { clusterName: "demo", kubernetesVersion: "v1.34.0", env: {} };
    for (const { name: variable, required } of templateVariables(template, values)) {
      if (required) values.env[variable] = variable.endsWith("EXTRA_CONFIG") ? "" : "x";
    }
    const { objects } = generateCluster(template, values, fleet.registry);
    const ours = objects.filter(
      ({ kind }) => kind.startsWith("Kubeadm") || [ClusterResourceSet.kind, "ConfigMap"].includes(kind),
    );
    expect(ours).toHaveLength(count);
    // The infrastructure's kinds are not loaded, so the reference to their template is all that may be amiss.
    const { findings } = await prepareManifests([sourceOf(ours)], fleet).catch((error) => error);
    expect(findings.map(({ message }) => message)).toEqual([
      expect.stringMatching(/infrastructureRef names \w+MachineTemplate .* neither the input nor the store/),
    ]);
  });
});
