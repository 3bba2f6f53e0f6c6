// What every part of one Cluster's expansion works from.

import type { ContractObject } from "../../api/contract.ts";
import { kindOfClone } from "../../api/contract.ts";
import { applyMergePatch, combinePatches, type Fields, nonEmpty } from "../../api/json.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import type { Topology, VariableValues } from "../../api/kinds/topology.ts";
import { Annotation, beside, controlledBy, Label, qualifiedKind, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { DraftMeta, GroupKind, KubeObject } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { recovered } from "../../reconciler/recovery.ts";
import type { Desired } from "../../sdk/desired.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { ClassTemplate, ResolvedClass } from "./class.ts";
import { cannotExpand } from "./errors.ts";
import { isMadeByClass, ownLabels } from "./names.ts";
import { patchedSpec, type Use } from "./patches.ts";
import { clusterBuiltins, globalValuesOf, valuesOf } from "./variables.ts";

export type Metadata = Pick<DraftMeta, "labels" | "annotations">;

/** A desired object, with the stored one that it is applied to. */
export interface Derived extends Desired {
  present: KubeObject | undefined;
  /** Applying it replaces Machines. */
  replaces?: boolean;
}

/** Later ones win. */
export const mergedMetadata = (...all: (Metadata | undefined)[]): Metadata => {
  const { labels, annotations } = combinePatches(...all) as Metadata;
  return { labels: nonEmpty(labels), annotations: nonEmpty(annotations) };
};

export const clonedFrom = ({ ref }: ClassTemplate) => ({
  [Annotation.clonedFromName]: ref.name,
  [Annotation.clonedFromGroupKind]: qualifiedKind(typeOf(ref)),
});

export const referenceTo = ({ object }: Pick<Desired, "object">): TypedReference => ({
  apiGroup: typeOf(object).group,
  kind: object.kind,
  name: object.metadata.name,
});

export class Scope {
  readonly cluster: Cluster;
  readonly topology: Topology;
  /** With its "v". */
  readonly version: string;
  readonly class: ResolvedClass;
  readonly read: Read;
  readonly registry: KindRegistry;
  readonly #variables: Fields;

  constructor(cluster: Cluster, resolved: ResolvedClass, read: Read, registry: KindRegistry) {
    this.cluster = cluster;
    this.topology = cluster.spec.topology!;
    this.version = this.topology.version.replace(/^v?/, "v");
    this.class = resolved;
    this.read = read;
    this.registry = registry;
    const builtin = { cluster: clusterBuiltins(cluster, this.version) };
    this.#variables = { ...globalValuesOf(resolved.spec, this.topology), builtin };
  }

  patched(template: ClassTemplate, use: Use, overrides?: VariableValues, builtin: Fields = {}): Fields | undefined {
    const { spec } = this.class;
    const all = { ...this.#variables, ...valuesOf(spec, overrides) };
    // The merge also drops what is undefined, which a template must see as missing.
    const variables = applyMergePatch(undefined, combinePatches(all, { builtin })) as Fields;
    return patchedSpec(template, use, { patches: spec.patches ?? [], variables, registry: this.registry });
  }

  /** Throws for an object of this name that no class has made for this Cluster. */
  async getOwn<T extends KubeObject>(kind: GroupKind, name: string): Promise<T | undefined> {
    const object = await this.read.get<T>(kind, beside(this.cluster, name));
    const cluster = object && (clusterNameOf(recovered(object)) ?? this.cluster.metadata.name);
    if (!object || (cluster === this.cluster.metadata.name && isMadeByClass(object))) return object;
    const remedy =
      cluster === this.cluster.metadata.name
        ? `To hand it to the class, give it the label ${Label.topologyOwned}`
        : `It is part of Cluster ${cluster}`;
    throw cannotExpand(`${titleOf(object)} exists, and the class has not made it. ${remedy}`);
  }

  /**
   * The InfraCluster or control plane. One that the Cluster names is never made again, since a second one would not have
   * the first one's network or etcd. One that it does not name yet may have been made just before a crash.
   */
  async currentPart({ ref: template }: ClassTemplate, named: TypedReference | undefined) {
    const kind = { ...typeOf(template), kind: kindOfClone(template.kind) };
    if (!named) return (await this.read.list<ContractObject>(kind, this.cluster.metadata)).find(isMadeByClass);
    if (!sameKind(kindOf(named), kind)) throw cannotExpand(`its ${named.kind} cannot become the class's ${kind.kind}`);
    const object = await this.getOwn<ContractObject>(kind, named.name);
    if (!object) throw cannotExpand(`${named.kind} ${named.name} does not exist: restore it, or delete the Cluster`);
    return object;
  }

  /** The InfraCluster or control plane that a template describes, without its spec. */
  partFrom(template: ClassTemplate, name: string, own?: Metadata) {
    const { apiVersion, kind, spec } = template.object;
    const marks = mergedMetadata(spec?.template?.metadata, own, {
      labels: ownLabels(this.cluster),
      annotations: clonedFrom(template),
    });
    const metadata = { ...beside(this.cluster, name), ...marks, ownerReferences: [controlledBy(this.cluster)] };
    return { apiVersion, kind: kindOfClone(kind), metadata };
  }
}
