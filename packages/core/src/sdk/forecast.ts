import type { Difference } from "../api/differences.ts";
import type { Kind } from "../api/kind.ts";
import type { Machine } from "../api/kinds/machine.ts";
import { compareText } from "../api/meta.ts";
import type { GroupKind, Manifest } from "../api/object.ts";

/** Machines that get the same action for the same causes. */
export interface MachineChange {
  action: "replace" | "update" | "delete";
  machines: string[];
  causes: Difference[];
}

/** What will happen to one group of Machines. */
export interface Forecast {
  /** New Machines, not counting those that replace others. */
  create: number;
  changes: MachineChange[];
  /** The most Machines that there will be at any moment. */
  peak: number;
  /** What the numbers do not say, such as why nothing will happen yet. */
  notes?: string[];
}

export interface ForecastInput {
  /** As it will be once the manifests are applied. It has passed validation. */
  controlPlane: Manifest;
  /** Its Machines as they are now, in order of name. */
  machines: readonly Machine[];
  /** The cluster's other Machines, with the versions that they will have. */
  workers: readonly Machine[];
  /** The failure domains that the infrastructure offers to a control plane. */
  failureDomains: string[];
  /** The cause for each Machine that a health check will remediate, by name. */
  repairs: ReadonlyMap<string, Difference>;
  /** `spec.replicas` before the manifests are applied. */
  replicasBefore: number | undefined;
  /** Any object of its namespace, as it will be. */
  read(kind: GroupKind, name: string): Promise<Manifest | undefined>;
  now: number;
}

/** A control plane runs its own controller. This lets `plan` ask what that controller would do. */
export interface ControlPlaneContract {
  kind: Kind;
  /** Uses the controller's own decisions, and writes and calls nothing. For an actuator, the engine adds the updates. */
  forecast(input: ForecastInput): Promise<Forecast>;
}

/** One entry for all Machines with the same action and causes. Those without a cause are left out. */
export function groupChanges(fates: readonly (Omit<MachineChange, "machines"> & { name: string })[]): MachineChange[] {
  const groups = new Map<string, MachineChange>();
  for (const { action, name, causes } of fates.toSorted((a, b) => compareText(a.name, b.name))) {
    const key = JSON.stringify([action, causes]);
    if (causes.length > 0 && !groups.has(key)) groups.set(key, { action, machines: [], causes });
    groups.get(key)?.machines.push(name);
  }
  return [...groups.values()];
}

/** The result of simulating a controller's decisions. */
export interface Rehearsed {
  /** The deleted Machines in order, each with the differences that made it outdated, if any. */
  removed: readonly { name: string; causes: Difference[] }[];
  /** The new Machines that stay. */
  created: number;
  peak: number;
  /** The current number of Machines, and `spec.replicas` before and after the edit. */
  size: { current: number; before: number | undefined; after: number };
}

/** Tells replacements from deletions, and gives each its cause. */
export function summarizeForecast({ removed, created, peak, size }: Rehearsed): Forecast {
  const { current, before = current, after } = size;
  // Where a pool shrinks while it rolls, the first to go are those that nothing replaces.
  const outdated = removed.filter(({ causes }) => causes.length > 0);
  const replaced = new Set(outdated.toReversed().slice(0, created));
  const shrinking = [{ field: "spec.replicas", from: before > after ? before : current, to: after }];
  const deleted = removed.filter((entry) => !replaced.has(entry));
  // Beyond the scale-down, an outdated Machine goes because its replacement exists already.
  const byCauses = deleted.toSorted((a, b) => a.causes.length - b.causes.length);
  const scaledDown = new Set(byCauses.slice(0, Math.max(0, before - after)));
  const causesOf = (entry: (typeof removed)[number]) =>
    entry.causes.length === 0 || scaledDown.has(entry) ? shrinking : entry.causes;
  const changes = groupChanges([
    ...[...replaced].map((entry) => ({ ...entry, action: "replace" as const })),
    ...deleted.map((entry) => ({ ...entry, action: "delete" as const, causes: causesOf(entry) })),
  ]);
  return { create: created - replaced.size, changes, peak };
}
