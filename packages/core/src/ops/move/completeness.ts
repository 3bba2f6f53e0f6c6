// Finds the objects that a backup lacks. Restoring without them would launch duplicate machines. Pure.

import * as z from "zod";
import { closure } from "../../api/collections.ts";
import { conditionOf, type HasConditions } from "../../api/conditions.ts";
import { digest, valueAt } from "../../api/json.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import {
  Annotation,
  beside,
  CONTROL_PLANE_API,
  controllerOf,
  hasAnnotation,
  IRONHERD_API,
  sameKind,
  titleOf,
  typeOf,
} from "../../api/meta.ts";
import { count } from "../../api/words.ts";
import { topClustersOf, type Vertex } from "./graph.ts";
import { idOf, isActive, isClusterApi, isData, type Item, itemTitle, uidOf } from "./item.ts";
import type { Link } from "./references.ts";

/** Saved in the backup annotation of each Cluster, since clusterctl allows only object files in the folder. */
export const contents = z.object({
  /** The Cluster's UID. clusterctl restores this annotation too, and would save it again with other objects. */
  uid: z.string(),
  /** The count and the digest cover all objects in the backup. */
  count: z.number(),
  digest: z.string(),
  /** The cluster's objects. Pooled Machines and their parts are too many for an annotation, and name each other. */
  titles: z.array(z.string()),
});

export type Contents = z.infer<typeof contents>;

export interface Backup {
  /** Without the backup's own annotation and pause. */
  items: Item[];
  writer: "ironherd" | "clusterctl";
  /** By the ID of each Cluster. Empty for clusterctl's backups and those of earlier releases. */
  contents: Map<string, Contents>;
}

const digestOf = (items: readonly Item[]) => digest(items.map(idOf).toSorted(), 20);

const isMachine = ({ type }: Item) => sameKind(type, Machine);

const isLaunched = (item: Item) => isMachine(item) && Boolean(valueAt(item.object, ["spec", "providerID"]));

/** Returns a function that gives the contents to record on one of the saved Clusters. */
export function contentsOf(saved: readonly Vertex[]): (cluster: Vertex) => Contents {
  const whole = { count: saved.length, digest: digestOf(saved) };
  const pooled = saved.filter((vertex) => isMachine(vertex) && controllerOf(vertex.object));
  const unlisted = new Set([...closure(pooled, ({ dependants }) => dependants)].map(({ object }) => object));
  const listed = new Set(saved.map(({ object }) => object).filter((object) => !unlisted.has(object)));
  return (cluster) => {
    const own = closure(topClustersOf(cluster), ({ dependants }) => dependants);
    const needed = [...closure(own, ({ needs }) => needs)].map(({ object }) => object);
    return { uid: uidOf(cluster), ...whole, titles: needed.filter((object) => listed.has(object)).map(titleOf) };
  };
}

/** An owner that is shared, or another tool's, may have stayed behind. */
function lostOwners(vertex: Vertex): string[] {
  const { object, owners } = vertex;
  return (isActive(vertex) ? (object.metadata.ownerReferences ?? []) : [])
    .filter((owner) => isClusterApi(typeOf(owner)) || typeOf(owner).group === IRONHERD_API)
    .filter(({ controller, name }) => controller || name === clusterNameOf(object))
    .filter(({ uid }) => !owners.some((owner) => uidOf(owner) === uid))
    .map(({ kind, name }) => titleOf({ kind, metadata: beside(object, name) }));
}

/** A pool's new Machine names parts that are yet to be made, and an emptied set may name a deleted template. */
function mayLackParts(item: Item): boolean {
  const { type, object } = item;
  if (sameKind(type, MachineSet)) return valueAt(object, ["spec", "replicas"]) === 0;
  const { reason = "DoesNotExist" } = conditionOf(object as HasConditions, "InfrastructureReady") ?? {};
  const unmade = hasAnnotation(object, Annotation.infrastructureTemplate) && reason === "DoesNotExist";
  return isMachine(item) && unmade && !isLaunched(item);
}

function lostParts(vertex: Vertex, writer: Backup["writer"]): string[] {
  const { object } = vertex;
  function wasSaved({ group, kind, namespace, declared, mayComeLater }: Link): boolean {
    if (group === undefined) return false;
    // clusterctl saves credentials and identities only where they are labelled.
    if (!isData({ group, kind }) && !kind.endsWith("Identity"))
      return isClusterApi({ group, kind }) && (namespace ?? object.metadata.namespace) === object.metadata.namespace;
    if (!mayComeLater) return writer === "ironherd" && Boolean(declared);
    const hasConfig = Boolean(valueAt(object, ["spec", "bootstrap", "configRef"]));
    return isLaunched(vertex) && (writer === "ironherd" || hasConfig);
  }
  return (mayLackParts(vertex) ? [] : vertex.dangling.filter(wasSaved)).map(({ kind, name, namespace }) =>
    titleOf({ kind, metadata: { namespace: namespace ?? object.metadata.namespace, name } }),
  );
}

/** A control plane that has launched a Machine needs these Secrets, although no field names them. */
function lostCertificates({ type, object, dependants }: Vertex, present: ReadonlySet<string>): string[] {
  if (!sameKind(type, { group: CONTROL_PLANE_API, kind: "KubeadmControlPlane" }) || !dependants.some(isLaunched))
    return [];
  return ["ca", "etcd", "sa", "proxy"]
    .map((purpose) => titleOf({ kind: "Secret", metadata: beside(object, `${clusterNameOf(object)}-${purpose}`) }))
    .filter((title) => !present.has(title));
}

/** The status may trail a scale-down, so the smaller of the two sizes counts. */
function lostMachines({ type, object, dependants }: Vertex): string[] {
  if (!sameKind(type, MachineSet) && type.kind !== "KubeadmControlPlane") return [];
  const sizes = ["spec", "status"].map((part) => Number(valueAt(object, [part, "replicas"]) ?? 0));
  const lost = Math.min(...sizes) - dependants.filter(isMachine).length;
  return lost > 0 ? [`${count(lost, "Machine")} of ${titleOf(object)}`] : [];
}

/** What is missing for `wanted`, which is the whole backup or some of its clusters. */
export function lostFrom(backup: Backup, wanted: readonly Vertex[]): string[] {
  const [noted] = backup.contents.values();
  if (noted?.digest === digestOf(backup.items)) return [];
  const present = new Set(backup.items.map(itemTitle));
  const lost = wanted.flatMap((vertex) => [
    ...(backup.contents.get(idOf(vertex))?.titles.filter((title) => !present.has(title)) ?? []),
    ...lostOwners(vertex),
    ...lostParts(vertex, backup.writer),
    ...lostCertificates(vertex, present),
    ...lostMachines(vertex),
  ]);
  const shortfall = noted && wanted.length === backup.items.length ? noted.count - wanted.length : 0;
  if (lost.length > 0 || shortfall <= 0) return [...new Set(lost)];
  return [`${shortfall} of the ${noted?.count} objects that were saved`];
}
