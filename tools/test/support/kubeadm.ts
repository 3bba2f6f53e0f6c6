import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openEmbeddedStore } from "@ironherd/core";
import { onTestFinished } from "vitest";
import { newUser } from "./user.ts";

const FOLDER_PROVIDER = join(import.meta.dirname, "folder-provider.mjs");

export const object = (apiVersion, kind, name, rest) => ({ apiVersion, kind, metadata: { name }, ...rest });

const refTo = ({ apiVersion, kind, metadata }) => ({ apiGroup: apiVersion.split("/")[0], kind, name: metadata.name });

/** The cluster "demo", with one control-plane Machine, on the folder provider. */
export function folderCluster({ folder, endpoint, version, controlPlaneConfig = {}, workerConfig = {} }) {
  const template = object("infrastructure.cluster.x-k8s.io/v1alpha1", "FolderMachineTemplate", "demo", {
    spec: { template: { spec: { folder } } },
  });
  const infrastructureRef = refTo(template);
  const controlPlane = object("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane", "demo", {
    spec: {
      replicas: 1,
      version,
      machineTemplate: { spec: { infrastructureRef } },
      kubeadmConfigSpec: controlPlaneConfig,
    },
  });
  const cluster = object("cluster.x-k8s.io/v1beta2", "Cluster", "demo", {
    spec: { controlPlaneEndpoint: endpoint, controlPlaneRef: refTo(controlPlane) },
  });
  const config = object("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate", "workers", {
    spec: { template: { spec: workerConfig } },
  });
  const machine = { clusterName: "demo", version, infrastructureRef, bootstrap: { configRef: refTo(config) } };
  const pool = object("cluster.x-k8s.io/v1beta2", "MachineDeployment", "workers", {
    spec: { clusterName: "demo", replicas: 1, selector: {}, template: { spec: machine } },
  });
  return { controlPlane, base: [template, controlPlane, cluster], workers: [config, pool] };
}

/** A user of the folder provider, with a view of their instances and their embedded store. */
export async function folderUser() {
  const flags = ["--provider", FOLDER_PROVIDER];
  const user = newUser({ flags });
  const [folder, state] = ["instances", "state"].map((name) => join(user.home, name));
  for (const path of [folder, state]) mkdirSync(path);
  flags.push("--state", state);
  const store = await openEmbeddedStore(join(state, "ironherd.db"));
  onTestFinished(() => store.close());
  const instances = () =>
    readdirSync(folder)
      .filter((name) => name.endsWith(".json"))
      .flatMap((name) => {
        try {
          return [JSON.parse(readFileSync(join(folder, name), "utf8"))];
        } catch (error) {
          if (error.code === "ENOENT") return [];
          throw error;
        }
      });
  return { ...user, flags, folder, store, instances };
}
