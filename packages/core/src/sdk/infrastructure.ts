// What an edit to an InfraCluster does in its cloud, as `plan` shows it.

import type { ContractObject } from "../api/contract.ts";
import { type Difference, differences } from "../api/differences.ts";
import type { Fields } from "../api/json.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import type { Read } from "../reconciler/read.ts";

/** One thing in a cloud, as a spec calls for it. */
export interface InfrastructureResource {
  /** In the cloud's own words: "NAT gateway", "firewall rule". */
  type: string;
  /** Tells it from the others of its type. */
  name: string;
  /** What the driver changes in place. */
  settings?: Fields;
  /** What the driver changes by replacing the resource. */
  fixed?: Fields;
  /** It stays until the cluster is deleted, also when the spec no longer calls for it. */
  retained?: boolean;
  /** The driver neither creates nor deletes it. */
  tolerated?: boolean;
}

export interface InfrastructureChange extends Pick<InfrastructureResource, "type" | "name"> {
  action: "create" | "update" | "replace" | "delete";
  fields?: Difference[];
}

export interface InfrastructureEdit<Spec> {
  /** The spec that has been built. Undefined for new infrastructure. */
  before: Spec | undefined;
  after: Spec;
  /** As it will be stored, with its present status. */
  object: ContractObject;
  cluster: Cluster;
  /** The other objects, as they will be. */
  read: Read;
}

const byTitle = (resources: readonly InfrastructureResource[]) =>
  // Where a resource is both called for and tolerated, the former counts.
  new Map(
    resources
      .toSorted((a, b) => Number(b.tolerated ?? false) - Number(a.tolerated ?? false))
      .map((one) => [`${one.type} ${one.name}`, one]),
  );

const changed = (from: Fields = {}, to: Fields = {}) =>
  differences(from, to, "").map((one) => ({ ...one, field: one.field.slice(1) }));

/** The changes that turn the resources of one spec into those of another. */
export function changesBetween(
  before: readonly InfrastructureResource[],
  after: readonly InfrastructureResource[],
): InfrastructureChange[] {
  const [present, desired] = [byTitle(before.filter(({ tolerated }) => !tolerated)), byTitle(after)];
  const made = [...desired].flatMap(([title, { type, name, settings, fixed, tolerated }]): InfrastructureChange[] => {
    const existing = present.get(title);
    if (tolerated) return [];
    if (!existing) return [{ action: "create", type, name }];
    const [replacing, updating] = [changed(existing.fixed, fixed), changed(existing.settings, settings)];
    if (replacing.length > 0) return [{ action: "replace", type, name, fields: replacing }];
    return updating.length > 0 ? [{ action: "update", type, name, fields: updating }] : [];
  });
  const removed = [...present].filter(([title, { retained }]) => !retained && !desired.has(title));
  return [...made, ...removed.map(([, { type, name }]) => ({ action: "delete" as const, type, name }))];
}
