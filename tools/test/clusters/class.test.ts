// A cluster of booted machines that a ClusterClass makes.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LAB_PROVIDER, listBalancers, listMachines, repositoryFolder, VERSIONS } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { object } from "../support/kubeadm.ts";
import { emptyLab, explainFailure, isReady, kubectlFor, MINUTES, namesOf } from "../support/real-cluster.ts";
import { newUser } from "../support/user.ts";

const [OLD, NEW] = VERSIONS;

/** The example cluster's parts as templates. */
function classFor(version) {
  const example = parseAllDocuments(readFileSync(join(repositoryFolder, "examples/cluster.yaml"), "utf8")).map((one) =>
    one.toJS(),
  );
  const kinds = ["Cluster", "LabCluster", "KubeadmControlPlane", "LabMachineTemplate", "KubeadmConfigTemplate"];
  const [cluster, infra, controlPlane, machine, bootstrap] = kinds.map((kind) =>
    example.find((one) => one.kind === kind),
  );
  const templateOf = ({ apiVersion, kind }, spec) =>
    object(apiVersion, `${kind}Template`, "lab", { spec: { template: { spec } } });
  const templates = [
    templateOf(infra, {}),
    templateOf(controlPlane, { kubeadmConfigSpec: controlPlane.spec.kubeadmConfigSpec }),
  ];
  const from = ({ apiVersion, kind, metadata: { name } }) => ({ templateRef: { apiVersion, kind, name } });
  const spec = {
    infrastructure: from(templates[0]),
    controlPlane: { ...from(templates[1]), machineInfrastructure: from(machine) },
    workers: { machineDeployments: [{ class: "worker", bootstrap: from(bootstrap), infrastructure: from(machine) }] },
  };
  const workers = { machineDeployments: [{ class: "worker", name: "general", replicas: 1 }] };
  const topology = { classRef: { name: "lab" }, version, controlPlane: { replicas: 1 }, workers };
  return [
    ...templates,
    machine,
    bootstrap,
    object(cluster.apiVersion, "ClusterClass", "lab", { spec }),
    { ...cluster, spec: { clusterNetwork: cluster.spec.clusterNetwork, topology } },
  ];
}

test(
  "a cluster of a class comes up, and its topology's version upgrades it as planned",
  { timeout: 20 * MINUTES },
  async () => {
    onTestFinished(emptyLab);
    explainFailure();
    const user = newUser({
      env: { MACHINE_LAB_URL: process.env.MACHINE_LAB_URL },
      flags: ["--provider", LAB_PROVIDER],
    });
    async function up(version) {
      await user.ironherd("up", "--yes", "-f", user.save("class.yaml", classFor(version)), "--timeout=9m");
      const kubectl = kubectlFor(user.save("kubeconfig", (await user.ironherd("kubeconfig", "demo")).stdout));
      const nodes = await kubectl.list("nodes");
      expect(nodes.map((node) => [node.status.nodeInfo.kubeletVersion, isReady(node)])).toEqual(
        Array(2).fill([version, true]),
      );
      expect((await listMachines()).map(({ name }) => name)).toEqual(namesOf(await user.list("machines")));
      return namesOf(await user.list("machines"));
    }

    const first = await up(OLD);
    const { pools } = JSON.parse(
      (await user.ironherd("plan", "-f", user.save("new.yaml", classFor(NEW)), "-o", "json")).stdout,
    );
    expect(pools.flatMap(({ changes }) => changes.flatMap(({ machines }) => machines)).sort()).toEqual(first);
    expect((await up(NEW)).filter((name) => first.includes(name))).toEqual([]);
    await user.ironherd("delete", "cluster", "demo", "--yes");
    expect([await listMachines(), await listBalancers()]).toEqual([[], []]);
  },
);
