// Clusters of the example class, on the simulated provider.

import { readFileSync } from "node:fs";
import * as core from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import kubeadm from "@ironherd/provider-kubeadm";
import { parseAllDocuments } from "yaml";
import { newFleet } from "../support/fleet.ts";

export const MAX_ROLLING = "ironherd.io/max-rolling-clusters";
export const POOL_NAME = "topology.cluster.x-k8s.io/deployment-name";

/** `Object.values` of it is the manifest. It has no waves. */
export function exampleClass() {
  const text = readFileSync(new URL("../../../../examples/class/class.yaml", import.meta.url), "utf8");
  const [definition, infra, controlPlane, head, worker, bootstrap] = parseAllDocuments(text).map((one) => one.toJS());
  definition.metadata.annotations = {};
  return { definition, infra, controlPlane, head, worker, bootstrap };
}

export const workers = (name = "general", more = {}) => ({ class: "worker", name, replicas: 1, ...more });

export const clusterOf = (name = "demo", { pools = [workers()], metadata = {}, ...topology } = {}) => ({
  apiVersion: "cluster.x-k8s.io/v1beta2",
  kind: "Cluster",
  metadata: { name, ...metadata },
  spec: {
    topology: {
      classRef: { name: "standard" },
      version: "v1.34.0",
      workers: { machineDeployments: pools },
      ...topology,
    },
  },
});

/** A patch of the workers' machine template. */
export const workerPatch = (name, jsonPatches, more = {}) => {
  const [{ selector }] = exampleClass().definition.spec.patches[0].definitions;
  return { name, definitions: [{ selector, jsonPatches }], ...more };
};

export async function classFleet({ infrastructure = simulatedProvider, ...options } = {}) {
  const fleet = await newFleet({ providers: [infrastructure, kubeadm], ...options });
  const parts = exampleClass();
  let manager;
  return {
    ...fleet,
    ...parts,
    parts: Object.values(parts),
    manage: (overrides?) => (manager = fleet.manage(overrides)),
    verdict: (name = "demo") => fleet.condition(core.Cluster, name, "TopologyReconciled"),
    /** By its name in the topology. */
    pool: async (name = "general", cluster = "demo") =>
      (await fleet.list(core.MachineDeployment)).find(
        ({ spec }) => spec.clusterName === cluster && spec.template.metadata.labels[POOL_NAME] === name,
      ),

    /** Returns the Machines once every Cluster is as declared. */
    async settled() {
      manager ??= fleet.manage();
      const clusters = (await fleet.list(core.Cluster)).map(({ metadata }) => metadata);
      const goal = { clock: core.systemClock, clusters, until: { stage: "ready" }, timeoutMs: 120_000 };
      const { result, pending } = await core.converge({ ...fleet, ...goal });
      if (result !== "reached") throw new Error(`still waiting for:\n${[...pending, ...fleet.errors].join("\n")}`);
      return fleet.machines();
    },
  };
}

export async function runningClass(...clusters) {
  const fleet = await classFleet();
  await fleet.apply(...fleet.parts, ...(clusters.length > 0 ? clusters : [clusterOf()]));
  await fleet.settled();
  return fleet;
}

export const replacedIn = ({ pools }) =>
  pools
    .flatMap(({ changes }) => changes.flatMap(({ action, machines }) => (action === "replace" ? machines : [])))
    .sort();
