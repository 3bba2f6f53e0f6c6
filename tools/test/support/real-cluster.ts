// Looks at a cluster of the machine lab from outside the product: with kubectl, and on its machines.

import { join } from "node:path";
import { eventually, kubectlOfLab, listBalancers, listMachines, machineLab } from "@ironherd/tools";
import { onTestFinished } from "vitest";
import { run } from "../../src/process/run.ts";

export const MINUTES = 60_000;

/** A cluster's machines take seconds to change, and asking costs them CPU. */
export const patiently = (what, check) => eventually(what, check, { timeoutMs: 10 * MINUTES, intervalMs: 1_000 });

export const isReady = ({ status }) =>
  status?.conditions?.some(({ type, status: value }) => type === "Ready" && value === "True") ?? false;

export const namesOf = (objects) => objects.map(({ metadata }) => metadata.name).sort();

export function kubectlFor(kubeconfig) {
  const kubectl = (...args) =>
    run(kubectlOfLab(), [
      "--kubeconfig",
      kubeconfig,
      "--cache-dir",
      join(kubeconfig, "../cache"),
      "--request-timeout=30s",
      ...args,
    ]);
  const get = async (...args) => JSON.parse(await kubectl("get", ...args, "-o", "json"));
  return Object.assign(kubectl, { get, list: async (...args) => (await get(...args)).items });
}

const ETCD_PKI = "/etc/kubernetes/pki/etcd";

/** Each member as etcdctl sees it from a machine. It fails unless all of them answer. */
export async function etcdMembers(machine) {
  const access = [`--cacert=${ETCD_PKI}/ca.crt`, `--cert=${ETCD_PKI}/peer.crt`, `--key=${ETCD_PKI}/peer.key`];
  const etcdctl = async (...args) =>
    JSON.parse(await machineLab("exec", machine, "etcdctl", ...access, "-w", "json", ...args));
  const { members } = await etcdctl("member", "list");
  const [statuses, healths] = [
    await etcdctl("endpoint", "status", "--cluster"),
    await etcdctl("endpoint", "health", "--cluster"),
  ];
  return members
    .map(({ name, isLearner, clientURLs: [url] }) => {
      const { header, leader } = statuses.find(({ Endpoint }) => Endpoint === url).Status;
      const healthy = !isLearner && healths.find(({ endpoint }) => endpoint === url).health;
      return { name, healthy, leads: header.member_id === leader };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Prints what the machines last said if the test fails, since they do not outlive the suite. */
export function explainFailure() {
  onTestFinished(async ({ task }) => {
    if (task.result.state !== "fail") return;
    const logs = "tail -n 25 /var/log/cloud-init-output.log; journalctl -n 15 -u kubelet | cut -c1-300";
    for (const { name, on } of await listMachines())
      console.log(`--- ${name}\n${on ? await machineLab("exec", name, "sh", "-c", logs).catch(String) : "is off"}`);
  });
}

export async function emptyLab() {
  for (const { name } of await listMachines()) await machineLab("destroy", name);
  for (const { name } of await listBalancers()) await machineLab("unbalance", name);
}
