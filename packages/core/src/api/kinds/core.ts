import { ExternalInfraCluster, HostedCluster } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../../modules/hosted/kinds/node-pool.ts";
import { type Path, valueAt } from "../json.ts";
import type { Kind, Reference } from "../kind.ts";
import { CLUSTER_API, IRONHERD_API, Label } from "../names.ts";
import { type DraftMeta, type GroupKind, labelOf, sameKind, typeOf } from "../object.ts";
import { reference } from "../schema.ts";
import { ClusterResourceSet, ClusterResourceSetBinding } from "./cluster-resource-set.ts";
import { cloudConfigSourceOf, Cluster } from "./cluster.ts";
import { MachineDeployment } from "./machine-deployment.ts";
import { MachineDrainRule } from "./machine-drain-rule.ts";
import { MachineHealthCheck, templateRef } from "./machine-health-check.ts";
import { MachineSet } from "./machine-set.ts";
import { Machine } from "./machine.ts";

export const coreKinds: readonly Kind[] = [
  Cluster,
  Machine,
  MachineSet,
  MachineDeployment,
  MachineHealthCheck,
  MachineDrainRule,
  ClusterResourceSet,
  ClusterResourceSetBinding,
];

interface Described {
  apiVersion: string;
  kind: string;
  metadata: DraftMeta;
}

function textAt(object: Described, path: Path): string | undefined {
  const value = valueAt(object, path);
  return typeof value === "string" && value ? value : undefined;
}

/** A HostedCluster and its NodePools count as a cluster of that name in their own namespace. */
export const namesItsCluster = (kind: GroupKind) => sameKind(kind, Cluster) || sameKind(kind, HostedCluster);

/** The name of the Cluster that an object is part of, if it says. */
export function clusterNameOf(object: Described): string | undefined {
  if (namesItsCluster(typeOf(object))) return object.metadata.name;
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

/** What an object of one of core's kinds names and needs. */
export function coreReferences(object: Described): Reference[] {
  if (sameKind(typeOf(object), ClusterResourceSet)) return addonReferences(object);
  if (![CLUSTER_API, IRONHERD_API].includes(typeOf(object).group)) return [];
  const typed = (...path: string[]): Reference[] => {
    const ref = reference.safeParse(valueAt(object, path)).data;
    return ref ? [{ group: ref.apiGroup, kind: ref.kind, name: ref.name, path }] : [];
  };
  const named = (target: Omit<Reference, "name" | "path">, ...path: string[]): Reference[] => {
    const name = textAt(object, path);
    return name ? [{ ...target, name, path }] : [];
  };
  const secrets = (...fields: string[]) =>
    fields.flatMap((field) =>
      named({ group: "", kind: "Secret", mayComeLater: true }, "spec", ...field.split("."), "name"),
    );
  const configMap = { group: "", kind: "ConfigMap", mayComeLater: true };
  switch (object.kind) {
    case Cluster.kind: {
      const name = cloudConfigSourceOf(object)?.name;
      const cloudConfig = name ? [{ ...configMap, name, path: ["metadata", "annotations"] }] : [];
      return [...typed("spec", "infrastructureRef"), ...typed("spec", "controlPlaneRef"), ...cloudConfig];
    }
    case ExternalInfraCluster.kind:
      return secrets("credentials");
    case HostedCluster.kind:
      return [
        ...secrets(
          "credentials",
          "kubeconfig",
          "pullSecret",
          "sshKey",
          "ignitionEndpoint.ca",
          "ignitionEndpoint.token",
        ),
        ...named(configMap, "spec", "cloudConfig", "name"),
      ];
    case NodePool.kind:
      return [
        ...named({ group: IRONHERD_API, kind: HostedCluster.kind }, "spec", "clusterName"),
        ...secrets("bootstrap.ignition"),
        ...typed("spec", "bootstrap", "configRef"),
      ];
  }

  const remediation = templateRef.safeParse(valueAt(object, ["spec", "remediation", "templateRef"])).data;
  const machine = object.kind === Machine.kind ? ["spec"] : ["spec", "template", "spec"];
  return [
    ...named({ group: CLUSTER_API, kind: Cluster.kind }, "spec", "clusterName"),
    ...(remediation ? named(typeOf(remediation), "spec", "remediation", "templateRef", "name") : []),
    ...typed(...machine, "infrastructureRef"),
    ...typed(...machine, "bootstrap", "configRef"),
    ...named({ group: "", kind: "Secret", mayComeLater: true }, ...machine, "bootstrap", "dataSecretName"),
  ];
}
