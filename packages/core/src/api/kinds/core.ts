import { type Path, valueAt } from "../json.ts";
import type { Kind, Reference } from "../kind.ts";
import { CLUSTER_API, Label, labelOf, sameKind, typeOf } from "../meta.ts";
import type { GroupKind, Manifest } from "../object.ts";
import { reference } from "../schema.ts";
import { ClusterResourceSet, ClusterResourceSetBinding } from "./cluster-resource-set.ts";
import { cloudConfigSourceOf, Cluster } from "./cluster.ts";
import { MachineDeployment } from "./machine-deployment.ts";
import { MachineDrainRule } from "./machine-drain-rule.ts";
import { MachineHealthCheck, templateRef } from "./machine-health-check.ts";
import { MachinePool } from "./machine-pool.ts";
import { MachineSet } from "./machine-set.ts";
import { Machine } from "./machine.ts";

export const coreKinds: readonly Kind[] = [
  Cluster,
  Machine,
  MachineSet,
  MachineDeployment,
  MachinePool,
  MachineHealthCheck,
  MachineDrainRule,
  ClusterResourceSet,
  ClusterResourceSetBinding,
];

type Described = Pick<Manifest, "apiVersion" | "kind" | "metadata">;

function textAt(object: Described, path: Path): string | undefined {
  const value = valueAt(object, path);
  return typeof value === "string" && value ? value : undefined;
}

/** The name of the Cluster that an object is or belongs to, if it names one. */
export function clusterNameOf(object: Described): string | undefined {
  if (sameKind(typeOf(object), Cluster)) return object.metadata.name;
  const owner = () => object.metadata.ownerReferences?.find((candidate) => sameKind(typeOf(candidate), Cluster))?.name;
  return textAt(object, ["spec", "clusterName"]) ?? labelOf(object, Label.clusterName) ?? owner();
}

function addonReferences(set: Described): Reference[] {
  const { resources = [] } = ClusterResourceSet.spec.safeParse(valueAt(set, ["spec"])).data ?? {};
  return resources.map((named, index) => ({
    ...named,
    group: "",
    path: ["spec", "resources", index],
    mayComeLater: true,
  }));
}

/** The reference in a field that gives an API group, a kind and a name. */
export function typedReference(object: Described, ...path: string[]): Reference[] {
  const ref = reference.safeParse(valueAt(object, path)).data;
  return ref ? [{ group: ref.apiGroup, kind: ref.kind, name: ref.name, path }] : [];
}

/** The reference in a field that gives only a name. */
export function namedReference(object: Described, { group, kind }: GroupKind, ...path: string[]): Reference[] {
  const name = textAt(object, path);
  // Something else may create a Secret or a ConfigMap later.
  return name ? [{ group, kind, name, path, ...(group === "" && { mayComeLater: true }) }] : [];
}

/** The objects that an object of a core kind refers to. */
export function coreReferences(object: Described): Reference[] {
  if (sameKind(typeOf(object), ClusterResourceSet)) return addonReferences(object);
  if (typeOf(object).group !== CLUSTER_API) return [];
  if (object.kind === Cluster.kind) {
    const name = cloudConfigSourceOf(object)?.name;
    const path = ["metadata", "annotations"];
    return [
      ...["infrastructureRef", "controlPlaneRef"].flatMap((field) => typedReference(object, "spec", field)),
      ...(name ? [{ group: "", kind: "ConfigMap", mayComeLater: true, name, path }] : []),
    ];
  }
  const remediation = templateRef.safeParse(valueAt(object, ["spec", "remediation", "templateRef"])).data;
  const machine = object.kind === Machine.kind ? ["spec"] : ["spec", "template", "spec"];
  return [
    ...namedReference(object, Cluster, "spec", "clusterName"),
    ...(remediation ? namedReference(object, typeOf(remediation), "spec", "remediation", "templateRef", "name") : []),
    ...typedReference(object, ...machine, "infrastructureRef"),
    ...typedReference(object, ...machine, "bootstrap", "configRef"),
    ...namedReference(object, { group: "", kind: "Secret" }, ...machine, "bootstrap", "dataSecretName"),
  ];
}
