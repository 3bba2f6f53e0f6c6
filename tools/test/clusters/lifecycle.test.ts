// One cluster of booted machines, from its creation to its deletion. Each test starts where the one before has ended.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chooseStore, openStore } from "@ironherd/core";
import {
  addManagerImage,
  LAB_PROVIDER,
  listBalancers,
  listMachines,
  machineLab,
  repositoryFolder,
  VERSIONS,
} from "@ironherd/tools";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import {
  emptyLab,
  etcdMembers,
  explainFailure,
  isReady,
  kubectlFor,
  MINUTES,
  namesOf,
  patiently,
} from "../support/real-cluster.ts";
import { newUser } from "../support/user.ts";

const [OLD, NEW] = VERSIONS;
const folder = mkdtempSync(join(tmpdir(), "ironherd-cluster-"));
const kubeconfig = join(folder, "kubeconfig");
const kubectl = kubectlFor(kubeconfig);
const laptop = ["--state", join(folder, "laptop")];
const inside = ["--kubeconfig", kubeconfig];
const WAIT = ["--timeout", "15m"];

/** The example, with three control-plane machines and two workers. */
function manifestOf(version) {
  const text = readFileSync(join(repositoryFolder, "examples/cluster.yaml"), "utf8").replaceAll(OLD, version);
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  objects.find(({ kind }) => kind === "KubeadmControlPlane").spec.replicas = 3;
  objects.find(({ kind }) => kind === "MachineDeployment").spec.replicas = 2;
  return objects;
}

const isControlPlane = ({ metadata }) => "cluster.x-k8s.io/control-plane" in metadata.labels;
const helloPods = () => kubectl.list("pods", "-l", "app=hello");

let user, image;

/** The Machines, the lab, the Nodes and etcd agree, and the Service answers. Resolves with the Machines. */
async function expectWhole(version, store = laptop) {
  const machines = await user.list("machines", ...store);
  const [names, controlPlane] = [namesOf(machines), namesOf(machines.filter(isControlPlane))];
  expect([names.length, controlPlane.length]).toEqual([5, 3]);
  expect(machines.map(({ status }) => status.phase)).toEqual(Array(5).fill("Running"));
  const booted = await listMachines();
  expect(booted).toMatchObject(names.map((name) => ({ name, on: true, version })));
  const nodes = await kubectl.list("nodes");
  expect(nodes.map((node) => [node.spec.providerID, node.status.nodeInfo.kubeletVersion, isReady(node)])).toEqual(
    names.map((name) => [`lab:///${name}`, version, true]),
  );
  expect(await etcdMembers(controlPlane[0])).toMatchObject(controlPlane.map((name) => ({ name, healthy: true })));

  // By the Service's name from one of its Pods, which takes CoreDNS and kube-proxy, until each Pod has answered.
  const answers = new Set();
  await patiently("all three Pods to answer through their Service", async () => {
    const pods = namesOf((await helloPods()).filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp));
    const output = await kubectl(
      "exec",
      pods[0],
      "--",
      "sh",
      "-c",
      "for n in $(seq 12); do timeout 5 wget -qO- hello; done",
    );
    for (const line of output.split("\n")) answers.add(line);
    return pods.length === 3 && pods.every((name) => answers.has(`Hello from ${name}`));
  });
  return machines;
}

/** Follows every change to the Deployment's Pods. The result ends that, and gives the fewest that were ready at once. */
async function watchReadyPods() {
  const store = await openStore(chooseStore({ kubeconfig }, {}));
  const Pod = await store.discover({ group: "", kind: "Pod" });
  const ended = new AbortController();
  onTestFinished(() => (ended.abort(), store.close()));
  const scope = { namespace: "default", signal: ended.signal };
  let [pods, version, fewest] = [new Map(), undefined, Infinity];
  const count = () => {
    const ready = [...pods.values()].filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
    fewest = Math.min(fewest, ready.length);
  };
  async function follow() {
    if (!version) {
      const { items, resourceVersion } = await store.list(Pod, scope);
      [pods, version] = [new Map(items.map((pod) => [pod.metadata.name, pod])), resourceVersion];
      count();
    }
    for await (const { type, object, resourceVersion } of store.watch(Pod, { ...scope, resourceVersion: version })) {
      version = resourceVersion ?? object.metadata.resourceVersion;
      if (type === "applied") pods.set(object.metadata.name, object);
      if (type === "deleted") pods.delete(object.metadata.name);
      count();
    }
  }
  // The watch resumes where it was whenever its API server is replaced.
  const following = (async () => {
    while (!ended.signal.aborted)
      await follow().catch((error) => {
        if (error.reason === "Expired") version = undefined;
      });
  })();
  return async () => (ended.abort(), await following, fewest);
}

describe("a cluster of real machines", { timeout: 20 * MINUTES }, () => {
  beforeAll(async () => void (image = await addManagerImage()), 10 * MINUTES);
  afterAll(() => emptyLab().finally(() => rmSync(folder, { recursive: true })));
  let failed = false;
  beforeEach((context) => {
    context.skip(failed, "an earlier step has failed");
    context.onTestFailed(() => void (failed = true));
    explainFailure();
    user = newUser({ env: { MACHINE_LAB_URL: process.env.MACHINE_LAB_URL }, flags: ["--provider", LAB_PROVIDER] });
  });

  test("comes up from one manifest, and serves the Deployment of its ClusterResourceSet", async () => {
    await user.ironherd("up", "-f", user.save("demo.yaml", manifestOf(OLD)), ...laptop, ...WAIT);
    writeFileSync(kubeconfig, (await user.ironherd("kubeconfig", "demo", ...laptop)).stdout);
    const machines = await expectWhole(OLD);
    expect(await listBalancers()).toMatchObject([{ members: namesOf(machines.filter(isControlPlane)) }]);
  });

  test("upgrades as planned, keeps its data, and stays within a disruption budget", async () => {
    await kubectl("create", "configmap", "keepsake", "--from-literal=written=before the upgrade");
    const [before, podsBefore] = [await user.list("machines", ...laptop), namesOf(await helloPods())];
    const file = user.save("demo.yaml", manifestOf(NEW));
    const plan = JSON.parse((await user.ironherd("plan", "-f", file, "-o", "json", ...laptop)).stdout);
    const planned = plan.pools.flatMap(({ changes }) => changes.flatMap(({ machines }) => machines));
    expect(plan.totals).toEqual({ create: 0, replace: 5, update: 0, delete: 0 });

    const fewestReady = await watchReadyPods();
    const addresses = await listMachines();
    await user.ironherd("up", "-f", file, ...laptop, ...WAIT);
    const after = namesOf(await expectWhole(NEW));
    expect(namesOf(before).filter((name) => !after.includes(name))).toEqual(planned.sort());
    // The lab gives out addresses in order, so a machine that came and went in between would show.
    const last = (machines) => Math.max(...machines.map(({ address }) => Number(address.split(".")[3])));
    expect(last(await listMachines()) - last(addresses)).toBe(5);

    expect(namesOf(await helloPods()).filter((name) => podsBefore.includes(name))).toEqual([]);
    expect(await fewestReady()).toBe((await kubectl.get("poddisruptionbudget/hello")).spec.minAvailable);
    expect((await kubectl.get("configmap/keepsake")).data).toEqual({ written: "before the upgrade" });
    const proxy = await kubectl.get("daemonset/kube-proxy", "-n", "kube-system");
    expect(proxy.spec.template.spec.containers[0].image).toMatch(new RegExp(`:${NEW}$`));
  });

  test("replaces a worker and then etcd's leader when they lose power", async () => {
    user.start(["run", ...laptop]);
    const chooseWorker = async () => (await helloPods())[0].spec.nodeName;
    const chooseLeader = async (machines) =>
      (await etcdMembers(machines.find(isControlPlane).metadata.name)).find(({ leads }) => leads).name;
    for (const choose of [chooseWorker, chooseLeader]) {
      const before = await user.list("machines", ...laptop);
      const victim = await choose(before);
      await machineLab("off", victim);
      await patiently(`${victim} to be replaced`, async () => {
        const machines = await listMachines();
        return machines.length === 5 && machines.every(({ name }) => name !== victim);
      });
      for (const pool of ["kcp/demo-control-plane", "md/demo-workers"])
        await user.ironherd("rollout", "status", pool, ...laptop, ...WAIT);
      const after = namesOf(await expectWhole(NEW));
      expect(namesOf(before).filter((name) => !after.includes(name))).toEqual([victim]);
    }
  });

  test("moves into itself, replaces the worker under its own manager, moves out and is deleted", async () => {
    const SYSTEM = ["-n", "ironherd-system"];
    const before = await user.list("machines", ...laptop);
    // The manager tolerates the control plane, and would otherwise be spread onto it.
    await kubectl("cordon", "-l", "node-role.kubernetes.io/control-plane");
    await kubectl("create", "namespace", "ironherd-system");
    const setting = `--from-literal=MACHINE_LAB_URL=${process.env.MACHINE_LAB_URL}`;
    await kubectl("create", "secret", "generic", "ironherd-environment", setting, ...SYSTEM);
    await user.ironherd("install", "--image", image, ...inside);
    const leader = () =>
      patiently("a manager to lead", async () => {
        const { holderIdentity } = (await kubectl.get("lease/ironherd", "-n", "kube-system")).spec;
        const pod = await kubectl.get(`pod/${holderIdentity.split("_")[0]}`, ...SYSTEM);
        return isReady(pod) && pod;
      });
    const first = await leader();
    expect(first.spec).toMatchObject({ serviceAccountName: "ironherd", nodeName: expect.stringContaining("workers") });

    await user.ironherd("move", "--to-kubeconfig", kubeconfig, ...laptop);
    expect(await user.list("machines", ...laptop)).toEqual([]);
    expect(namesOf(await expectWhole(NEW, inside))).toEqual(namesOf(before));

    // Without the lab's address, the commands cannot be what replaces the workers.
    delete user.environment.MACHINE_LAB_URL;
    await user.ironherd("rollout", "restart", "md/demo-workers", ...inside);
    await user.ironherd("rollout", "status", "md/demo-workers", ...inside, ...WAIT);
    user.environment.MACHINE_LAB_URL = process.env.MACHINE_LAB_URL;
    const after = await expectWhole(NEW, inside);
    expect(namesOf(before).filter((name) => namesOf(after).includes(name))).toEqual(
      namesOf(before.filter(isControlPlane)),
    );
    expect(namesOf(after)).not.toContain(first.spec.nodeName);
    const log = await kubectl("logs", (await leader()).metadata.name, ...SYSTEM);
    expect(log).toContain("leading");
    expect(log).not.toContain("is forbidden");

    await user.ironherd("move", "--to-state", laptop[1], ...inside);
    expect(await kubectl.list("machines")).toEqual([]);
    expect(namesOf(await expectWhole(NEW))).toEqual(namesOf(after));
    await user.ironherd("delete", "cluster", "demo", "--yes", ...laptop, ...WAIT);
    expect([await listMachines(), await listBalancers(), await user.list("machines", ...laptop)]).toEqual([[], [], []]);
  });
});
