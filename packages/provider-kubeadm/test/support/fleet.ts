import { Secret, secretBytes } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import kubeadm from "@ironherd/provider-kubeadm";
import { parse } from "yaml";
import { cluster, INFRA, newFleet, pool } from "../../../core/test/support/fleet.ts";

export const BOOTSTRAP = "bootstrap.cluster.x-k8s.io";
const CONTROL_PLANE = "controlplane.cluster.x-k8s.io";

export const controlPlane = (spec = {}) => ({
  apiVersion: `${CONTROL_PLANE}/v1beta2`,
  kind: "KubeadmControlPlane",
  metadata: { name: "cp" },
  spec: {
    version: "v1.34.0",
    machineTemplate: {
      spec: { infrastructureRef: { apiGroup: INFRA, kind: "SimulatedMachineTemplate", name: "small" } },
    },
    ...spec,
  },
});

export const kubeadmCluster = (spec = {}, clusterSpec = {}) => [
  ...cluster({ controlPlaneRef: { apiGroup: CONTROL_PLANE, kind: "KubeadmControlPlane", name: "cp" }, ...clusterSpec }),
  controlPlane(spec),
];

/** Workers without preflight checks, which would hold them before kubeadm's own rules do. */
export function unchecked([template, deployment]) {
  deployment.metadata.annotations = { "machineset.cluster.x-k8s.io/skip-preflight-checks": "All" };
  return [template, deployment];
}

export const workers = (spec = {}, version = "v1.34.0") => [
  {
    apiVersion: `${BOOTSTRAP}/v1beta2`,
    kind: "KubeadmConfigTemplate",
    metadata: { name: "workers" },
    spec: { template: { spec } },
  },
  pool(1, {
    machine: {
      version,
      bootstrap: { configRef: { apiGroup: BOOTSTRAP, kind: "KubeadmConfigTemplate", name: "workers" } },
    },
  }),
];

export const secret = (name, stringData) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, stringData });

export async function kubeadmFleet({ infrastructure = simulatedProvider, ...options } = {}) {
  const fleet = await newFleet({ providers: [infrastructure, kubeadm], ...options });
  const secretText = async (name, key = "value") => secretBytes(await fleet.get(Secret, name), key)?.toString();
  return {
    ...fleet,
    secretText,
    /** The bootstrap data of each Machine that has any. */
    async data() {
      const names = (await fleet.machines()).flatMap(({ spec }) => spec.bootstrap.dataSecretName ?? []);
      return Promise.all(names.map((name) => secretText(name)));
    },
  };
}

/** By path, from cloud-config without placeholders. */
export const filesIn = (data) =>
  Object.fromEntries(parse(data).write_files.map(({ path, content }) => [path, content]));
