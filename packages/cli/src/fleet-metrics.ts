// The gauges that are computed from a manager's cached objects at each scrape.

import { controllerOf, type HasConditions, type Inventory, typeOf } from "@ironherd/core/engine";
import {
  type Condition,
  conditionOf,
  type Fields,
  isTrue,
  type KindRegistry,
  type KubeObject,
  Machine,
} from "@ironherd/core/provider";
import { Gauge, type Registry as MetricRegistry } from "prom-client";

type Sample = [labels: Record<string, string>, value: number];
type Subject = KubeObject & HasConditions & { spec?: Fields; status?: Fields };

const OBJECT = ["namespace", "cluster", "kind", "name"];
/** A record, and no state. */
const isReported = ({ type }: Condition) => type !== "Recoverable";
const conditionsOf = (object: Subject) => (object.status?.conditions ?? []).filter(isReported);

function summed(samples: readonly Sample[], combine: (a: number, b: number) => number): Sample[] {
  const totals = new Map<string, Sample>();
  for (const [labels, value] of samples) {
    const key = JSON.stringify(labels);
    totals.set(key, [labels, combine(totals.get(key)?.[1] ?? 0, value)]);
  }
  return [...totals.values()];
}

export function addFleetMetrics(
  metrics: MetricRegistry,
  registry: KindRegistry,
  inventory: () => Inventory | undefined,
): void {
  function gauge(name: string, help: string, labelNames: string[], samples: () => Sample[]): void {
    const made: Gauge = new Gauge({
      name: `ironherd_${name}`,
      help,
      labelNames,
      registers: [metrics],
      collect() {
        made.reset();
        for (const [labels, value] of samples()) made.set(labels, value);
      },
    });
  }
  const all = () => (inventory()?.objects ?? []) as Subject[];
  const hooksOf = (object: Subject) => registry.hooksOf(typeOf(object));
  const withRole = (...roles: string[]) =>
    all().filter(
      (object) => roles.includes(hooksOf(object).role ?? "") && controllerOf(object)?.kind !== "MachineDeployment",
    );
  const inCluster = (object: Subject) => ({
    namespace: object.metadata.namespace ?? "",
    cluster: registry.clusterOf(object)?.ref.name ?? "",
  });
  const labelsOf = (object: Subject) => ({ ...inCluster(object), kind: object.kind, name: object.metadata.name });
  const machines = () => all().filter(({ kind }) => kind === Machine.kind) as Machine[];

  const counts = {
    desired: ["it should have", ({ spec, status }: Subject) => spec?.replicas ?? status?.replicas],
    ready: ["are ready", ({ status }: Subject) => status?.readyReplicas],
    up_to_date: ["match its spec", ({ status }: Subject) => status?.upToDateReplicas],
  } as const;
  for (const [name, [which, countOf]] of Object.entries(counts))
    gauge(`replicas_${name}`, `The Machines of a pool or control plane that ${which}.`, OBJECT, () =>
      // A pool that is derived from another is reported as the one that has the Machines.
      withRole("pool", "controlPlane")
        .filter((pool) => !hooksOf(pool).target)
        .map((pool) => [labelsOf(pool), Number(countOf(pool) ?? 0)]),
    );

  gauge(
    "paused",
    "1 for a cluster, pool or control plane that is paused or held, or whose rollout is paused.",
    [...OBJECT, "reason"],
    () =>
      withRole("cluster", "class", "pool", "controlPlane").flatMap((object): Sample[] => {
        const reason = isTrue(object, "Paused")
          ? conditionOf(object, "Paused")?.reason
          : hooksOf(object).rollout?.isPaused(object, Date.now()) && "RolloutPaused";
        return reason ? [[{ ...labelsOf(object), reason }, 1]] : [];
      }),
  );
  gauge(
    "condition",
    "1 for the present status of each condition of a cluster, its infrastructure, a pool or a control plane.",
    [...OBJECT, "type", "status"],
    () =>
      withRole("cluster", "infraCluster", "pool", "controlPlane").flatMap((object) =>
        conditionsOf(object).map(({ type, status }): Sample => [{ ...labelsOf(object), type, status }, 1]),
      ),
  );
  gauge(
    "machine_conditions",
    "How many Machines have each status of each condition.",
    ["namespace", "cluster", "type", "status"],
    () =>
      summed(
        machines().flatMap((machine) =>
          conditionsOf(machine).map(({ type, status }): Sample => [{ ...inCluster(machine), type, status }, 1]),
        ),
        (a, b) => a + b,
      ),
  );
  gauge(
    "machine_phase_seconds",
    "The longest that any Machine has been in its present phase.",
    ["namespace", "cluster", "phase"],
    () => {
      const since = ({ status, metadata }: Machine) => Date.parse(status?.lastUpdated ?? metadata.creationTimestamp);
      return summed(
        machines().map((machine) => [
          { ...inCluster(machine), phase: machine.status?.phase ?? "Pending" },
          (Date.now() - since(machine)) / 1_000,
        ]),
        Math.max,
      );
    },
  );
  gauge(
    "certificate_expiry_timestamp_seconds",
    "When a control-plane Machine's certificates expire.",
    ["namespace", "cluster", "machine"],
    () =>
      machines().flatMap((machine): Sample[] => {
        const date = machine.status?.certificatesExpiryDate;
        return date ? [[{ ...inCluster(machine), machine: machine.metadata.name }, Date.parse(date) / 1_000]] : [];
      }),
  );
  gauge("queue_depth", "Objects that wait for a reconcile or are in one.", ["controller"], () =>
    Object.entries(inventory()?.queueDepths ?? {}).map(([controller, depth]) => [{ controller }, depth]),
  );
}
