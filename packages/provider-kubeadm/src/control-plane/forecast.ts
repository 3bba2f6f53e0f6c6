// Forecasts a rollout by running the controller's `nextStep`, assuming that nothing fails.

import { createdAt, type Forecast, type ForecastInput, isDeleting, summarizeForecast } from "@ironherd/core/provider";
import { KubeadmControlPlane, maxSurgeOf } from "../api/kinds.ts";
import { incompatibility, outdatedBy, workerLag } from "./intent.ts";
import { nextStep, type Replica, type ControlPlaneState } from "./next-step.ts";
import { originOf } from "./origin.ts";
import { replicaOf } from "./replicas.ts";

function simulate(start: Omit<ControlPlaneState, "initialized" | "etcd">) {
  let { replicas } = start;
  const removed: Replica[] = [];
  for (let created = 0, peak = 0; ;) {
    peak = Math.max(peak, replicas.length);
    const step = nextStep({ ...start, replicas, initialized: replicas.length > 0, etcd: "elsewhere" });
    if (step.do === "create")
      replicas = [...replicas, { name: `new-${created++}`, node: "new", failureDomain: step.failureDomain }];
    else if (step.do === "delete" || step.do === "repair") {
      removed.push(step.replica);
      replicas = replicas.filter((replica) => replica !== step.replica);
    } else if (replicas.some(({ problem }) => problem)) {
      // The controller waits for a Machine to join, which it will.
      replicas = replicas.map((replica) => ({ ...replica, node: replica.name, problem: undefined }));
    } else return { created, removed, peak };
  }
}

export async function forecast(input: ForecastInput): Promise<Forecast> {
  const { controlPlane, machines: all, workers, failureDomains, repairs, replicasBefore, now } = input;
  const spec = KubeadmControlPlane.spec.parse(controlPlane.spec);
  const machines = all.filter((machine) => !isDeleting(machine)).toSorted((a, b) => createdAt(a) - createdAt(b));
  const held = incompatibility(spec, all) ?? (await workerLag(spec, all, async () => [...workers]));
  const origins = await Promise.all(machines.map((machine) => originOf(machine, input)));
  const causes = new Map(origins.map((origin) => [origin.machine.metadata.name, outdatedBy(spec, origin, now)]));
  const replicas = machines.map((machine) => ({
    ...replicaOf(machine),
    outdated: !held && causes.get(machine.metadata.name)!.length > 0,
    unhealthy: repairs.has(machine.metadata.name),
    problem: machine.status?.nodeRef ? undefined : "has not joined",
  }));
  const { removed, ...counts } = simulate({
    desired: spec.replicas,
    maxSurge: maxSurgeOf(spec),
    replicas,
    failureDomains,
  });
  const causesOf = ({ name, outdated }: Replica) => (outdated ? causes.get(name)! : [repairs.get(name) ?? []].flat());
  const summary = summarizeForecast({
    ...counts,
    removed: removed.map((replica) => ({ name: replica.name, causes: causesOf(replica) })),
    size: { current: machines.length, before: replicasBefore, after: spec.replicas },
  });
  return { ...summary, notes: held ? [`the Machines stay as they were made: ${held}`] : [] };
}
