// Public names and members that span core and its modules.

import { Annotation as CoreAnnotation, Label as CoreLabel, sameKind, typeOf } from "../api/meta.ts";
import type { KubeObject } from "../api/object.ts";
import { HostedCluster } from "../modules/hosted/kinds/hosted-cluster.ts";
import type { NodePool } from "../modules/hosted/kinds/node-pool.ts";
import { HostedAnnotation, HostedLabel } from "../modules/hosted/names.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { builtInRegistry } from "./registry.ts";

export const Label = { ...CoreLabel, ...HostedLabel } as const;
export const Annotation = { ...CoreAnnotation, ...HostedAnnotation } as const;

/** The name of the Cluster or HostedCluster that an object is or belongs to, if it names one. */
export const clusterNameOf = (object: Parameters<KindRegistry["clusterOf"]>[0]) =>
  builtInRegistry().clusterOf(object)?.ref.name;

export interface ModuleSnapshots {
  /** Where the snapshot was asked for by the name of a HostedCluster. */
  hosted?: { cluster: HostedCluster; pools: NodePool[] };
}

export const moduleSnapshots = (cluster: KubeObject, pools: KubeObject[]): ModuleSnapshots =>
  sameKind(typeOf(cluster), HostedCluster)
    ? { hosted: { cluster: cluster as HostedCluster, pools: pools as NodePool[] } }
    : {};

/** Renders Go's text/template, with the functions and limits of a class's patches. It loads the engine on first use. */
export const renderTemplate = async (text: string, data: unknown): Promise<string> =>
  (await import("../modules/topology/template/template.ts")).parseTemplate(text).render(data);
