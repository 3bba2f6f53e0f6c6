// Decides which objects move, which of them also stay, and why. Pure.

import { valueAt } from "../../api/json.ts";
import { Annotation, compareText, hasAnnotation, qualifiedKind, titleOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { type LabelSelector, matchesSelector } from "../../api/selector.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { graphOf, isTopCluster, topClustersOf, type Vertex } from "./graph.ts";
import {
  Clusterctl,
  idOf,
  isActive,
  isBuiltIn,
  isCluster,
  isClusterApi,
  isData,
  type Item,
  nameOf,
  namespaceOf,
} from "./item.ts";
import type { PlannedObject } from "./options.ts";

export type Reach = "alone" | "with dependants";

export interface Inventory {
  items: Item[];
  /** The kinds whose CRDs have one of clusterctl's move labels, by qualified name. */
  labelledKinds: ReadonlyMap<string, Reach>;
  /** The namespaces in which a move label counts. Undefined is for cluster-scoped objects. */
  labelNamespaces: ReadonlySet<string | undefined>;
  /** Declared objects of Kubernetes' own kinds move with their namespace, since they can take effect only elsewhere. */
  carriesCompanions?: boolean;
}

export interface Selection {
  namespace: string;
  /** The whole namespace unless set. */
  clusters?: readonly string[];
}

export const isSelected = (name: string, { clusters }: Selection) => clusters?.includes(name) ?? true;

export interface Entry extends Vertex {
  action: PlannedObject["action"];
  reason: string;
}

export interface Plan {
  /** What is moved or copied. */
  entries: Entry[];
  left: Entry[];
  /** Why this selection cannot be moved, although it can be backed up. */
  splits: string[];
}

export function reachOf({ metadata: { labels, annotations } }: KubeObject): Reach | undefined {
  const keys = { ...labels, ...annotations };
  if (Clusterctl.moveHierarchy in keys) return "with dependants";
  return Clusterctl.move in keys ? "alone" : undefined;
}

const NAMESPACE_WIDE = new Set(["ClusterClass", "ClusterResourceSet", "MachineDrainRule"]);

const short = ({ object }: Item) => `${object.kind} ${object.metadata.name}`;

interface Choice {
  reason: string;
  reach: Reach;
}

class Planner {
  readonly #vertices: Vertex[];
  readonly #inventory: Inventory;
  readonly #selection: Selection;
  readonly #topClusters: Map<Vertex, Vertex[]>;
  readonly #clusters: Vertex[];
  /** The namespaces of Clusters that are derived from a selected cluster. These namespaces move whole. */
  readonly #targets: Set<string | undefined>;
  /** Objects that stay because both sides use them and a controller acts on them. */
  readonly #contested = new Map<Vertex, string>();

  constructor(inventory: Inventory, selection: Selection, registry: KindRegistry) {
    this.#vertices = graphOf(inventory.items, registry);
    this.#inventory = inventory;
    this.#selection = selection;
    this.#topClusters = new Map(this.#vertices.map((vertex) => [vertex, topClustersOf(vertex)]));
    this.#clusters = this.#vertices
      .filter((vertex) => isTopCluster(vertex) && namespaceOf(vertex) === selection.namespace)
      .filter((vertex) => isSelected(nameOf(vertex), selection));
    const made = this.#clusters.flatMap(({ dependants }) => dependants.filter(isCluster));
    this.#targets = new Set(made.map(namespaceOf));
  }

  plan(): Plan {
    const chosen = this.#choose();
    const shared = this.#shared(chosen);
    const contested = [...shared].filter(([vertex]) => isActive(vertex));
    for (const [vertex, why] of contested) this.#contested.set(vertex, why);
    if (contested.length > 0) return this.plan();

    const entries = [...chosen].map(([vertex, { reason }]): Entry => {
      const why = shared.get(vertex);
      return why ? { ...vertex, action: "copy", reason: `${reason}; ${why}` } : { ...vertex, action: "move", reason };
    });
    const left = this.#vertices.flatMap((vertex): Entry[] => {
      const reason = chosen.has(vertex) ? undefined : this.#whyLeft(vertex, chosen);
      return reason ? [{ ...vertex, action: "leave", reason }] : [];
    });
    return { entries, left, splits: this.#splits((vertex) => chosen.has(vertex) && !shared.has(vertex)) };
  }

  #splits(moves: (vertex: Vertex) => boolean): string[] {
    return this.#vertices.flatMap((whole) => {
      const isApart = (user: Vertex) => user.needs.includes(whole) && moves(user) !== moves(whole);
      const user = whole.hooks.move?.indivisible && this.#vertices.find(isApart);
      const remedy = "move all the clusters that use it together";
      return user ? [`${short(whole)} and ${short(user)} would end up with different managers: ${remedy}`] : [];
    });
  }

  /** Starts at the roots, and follows their dependants and references. */
  #choose(): Map<Vertex, Choice> {
    const chosen = new Map<Vertex, Choice>();
    const add = (vertex: Vertex, reason: string, reach: Reach = "with dependants") => {
      const earlier = chosen.get(vertex);
      if (this.#contested.has(vertex) || (earlier && (earlier.reach === reach || reach === "alone"))) return;
      // A map's iterator visits a key again once it has been removed and set anew.
      chosen.delete(vertex);
      chosen.set(vertex, { reason, reach });
    };
    for (const cluster of this.#clusters) add(cluster, this.#selection.clusters ? "asked for" : "in the namespace");
    for (const vertex of this.#vertices) {
      const root =
        isTopCluster(vertex) || isCluster(vertex) || this.#isUnselected(vertex) ? undefined : this.#asRoot(vertex);
      if (root) add(vertex, root.reason, root.reach);
    }
    for (const [vertex, { reach }] of chosen) {
      for (const dependant of reach === "alone" ? [] : vertex.dependants) {
        const follows = (isData(dependant.type) || !isBuiltIn(dependant.type)) && !this.#isUnselected(dependant);
        if (follows) add(dependant, `belongs to ${short(vertex)}`);
      }
      for (const needed of vertex.needs)
        if (!isCluster(needed) && !isTopCluster(needed)) add(needed, `named by ${short(vertex)}`);
    }
    return chosen;
  }

  #asRoot(vertex: Vertex): Choice | undefined {
    const { type, object } = vertex;
    const inTarget = this.#targets.has(object.metadata.namespace);
    const whole = inTarget || !this.#selection.clusters;
    if (!inTarget && !this.#inventory.labelNamespaces.has(object.metadata.namespace)) return undefined;
    const own = reachOf(object);
    if (own) return { reason: "has a move label or annotation", reach: own };
    const isCompanion = isBuiltIn(type) && !isData(type) && hasAnnotation(object, Annotation.lastApplied);
    if (whole && isCompanion && this.#inventory.carriesCompanions)
      return { reason: "in the namespace", reach: "alone" };
    if (isClusterApi(type) && NAMESPACE_WIDE.has(type.kind)) {
      if (whole) return { reason: "in the namespace", reach: "with dependants" };
      const cluster = this.#clusters.find((candidate) => appliesTo(vertex, candidate));
      return cluster && { reason: `applies to ${short(cluster)}`, reach: "with dependants" };
    }
    // Objects such as spare hosts belong to the namespace, and not to one cluster.
    const ofKind = whole || !isActive(vertex) ? this.#inventory.labelledKinds.get(qualifiedKind(type)) : undefined;
    return ofKind && { reason: "every object of its kind moves", reach: ofKind };
  }

  /** The chosen objects that must also stay, each with its reason. */
  #shared(chosen: ReadonlyMap<Vertex, Choice>): Map<Vertex, string> {
    const shared = new Map<Vertex, string>();
    const staying = new Set(this.#vertices.filter((vertex) => !chosen.has(vertex)));
    const keep = (vertex: Vertex, why: string | undefined) => {
      if (!why || staying.has(vertex) || (isActive(vertex) && this.#isOnlySelected(vertex))) return;
      shared.set(vertex, why);
      staying.add(vertex);
    };
    for (const vertex of chosen.keys()) keep(vertex, this.#whyCommon(vertex));
    for (const vertex of staying) {
      for (const needed of vertex.needs) keep(needed, `${short(vertex)} stays and names it`);
      for (const dependant of vertex.dependants) keep(dependant, `it also belongs to ${short(vertex)}, which stays`);
    }
    return shared;
  }

  /** Why an object that stays may need this one without referring to it. */
  #whyCommon(vertex: Vertex): string | undefined {
    if (!this.#isLocal(vertex)) {
      const othersStay = this.#vertices.some((other) => isTopCluster(other) && !this.#clusters.includes(other));
      return !isActive(vertex) || othersStay ? "other namespaces may need it" : undefined;
    }
    const clusterless = this.#topClusters.get(vertex)!.length === 0;
    const offered = this.#selection.clusters && clusterless && !isActive(vertex) && this.#asRoot(vertex);
    return offered ? "it belongs to no cluster, so others may need it" : undefined;
  }

  #whyLeft(vertex: Vertex, chosen: ReadonlyMap<Vertex, Choice>): string | undefined {
    const contested = this.#contested.get(vertex);
    if (contested) return `${contested}, and only one manager may act on it`;
    if (!this.#isLocal(vertex)) return undefined;
    const [cluster] = this.#topClusters.get(vertex)!;
    if (cluster && this.#isUnselected(vertex))
      return reachOf(vertex.object) && `belongs to ${short(cluster)}, which stays`;
    const holder = vertex.holders.find((candidate) => chosen.has(candidate));
    if (holder && isBuiltIn(vertex.type) && !isData(vertex.type))
      return `belongs to ${short(holder)}, but its kind moves only with a move label`;
    if (holder) return `belongs to ${short(holder)}, whose move label does not include dependants`;
    if (this.#inventory.labelledKinds.has(qualifiedKind(vertex.type))) return "no cluster that moves uses it";
    return isClusterApi(vertex.type) && !this.#selection.clusters ? "nothing that moves owns or names it" : undefined;
  }

  #isLocal({ object }: Item): boolean {
    return object.metadata.namespace === this.#selection.namespace || this.#targets.has(object.metadata.namespace);
  }

  #isUnselected(vertex: Vertex): boolean {
    const clusters = this.#topClusters.get(vertex)!;
    return clusters.length > 0 && !clusters.some((cluster) => this.#clusters.includes(cluster));
  }

  #isOnlySelected(vertex: Vertex): boolean {
    const clusters = this.#topClusters.get(vertex)!;
    return clusters.length > 0 && clusters.every((cluster) => this.#clusters.includes(cluster));
  }
}

function appliesTo({ type, object }: Item, cluster: Item): boolean {
  const selector = valueAt(object, ["spec", "clusterSelector"]) as LabelSelector | undefined;
  return selector ? matchesSelector(selector, cluster.object.metadata.labels) : type.kind === "MachineDrainRule";
}

export const planMove = (inventory: Inventory, selection: Selection, registry: KindRegistry) =>
  new Planner(inventory, selection, registry).plan();

export const takenBy = ({ entries }: Plan) => entries.filter(({ action }) => action === "move");

export const clustersOf = ({ entries }: Plan) => entries.filter(isTopCluster).map(nameOf);

/** The plan for display. It has no object's content, and so no secret. */
export const describePlan = ({ entries, left }: Plan): PlannedObject[] =>
  [entries, left]
    .flatMap((group) => group.toSorted((a, b) => compareText(idOf(a), idOf(b))))
    .map(({ object: { apiVersion, kind, metadata }, action, reason }) => {
      const { namespace, name } = metadata;
      return { apiVersion, kind, namespace, name, action, reason };
    });

/** Warns of references and owners that will be missing at the target. */
export function gapsIn({ entries }: Plan): string[] {
  const moving = new Set(entries.map(({ object }) => object));
  const stays = ({ object }: Item) => !moving.has(object);
  const gaps = new Map<string, string>();
  for (const { object, needs, dangling, owners, action } of entries) {
    const note = (subject: string, text: string) =>
      gaps.set(subject, gaps.get(subject) ?? `${titleOf(object)} ${text}`);
    for (const needed of needs.filter(stays)) note(short(needed), `names ${short(needed)}, which stays behind`);
    for (const owner of action === "move" ? owners.filter(stays) : [])
      note(short(owner), `leaves its owner ${short(owner)} behind, whose controller may create it again`);
    for (const { kind, name, namespace = object.metadata.namespace, declared } of dangling) {
      if (namespace !== object.metadata.namespace || !namespace)
        note(`${kind} ${name}`, `names ${kind} ${name} outside its namespace: see that the target has it`);
      else if (declared) note(`${kind} ${name}`, `names ${kind} ${name}, which does not exist`);
    }
  }
  return [...gaps.values()];
}
