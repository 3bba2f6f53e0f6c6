// Reads a Cluster's class with its templates.

import type { TemplateObject } from "../../api/contract.ts";
import { digest } from "../../api/json.ts";
import { ClusterClass, type ClassSpec, type TemplateRef, templateRefsOf } from "../../api/kinds/cluster-class.ts";
import { classOf, type Cluster } from "../../api/kinds/cluster.ts";
import { beside, keyOf, qualifiedKey, titleOf, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import type { Read } from "../../reconciler/read.ts";
import { cannotExpand } from "./errors.ts";

export interface ClassTemplate {
  /** Its API version is the one for which the class's patches are written. */
  ref: TemplateRef;
  object: TemplateObject;
}

export interface ResolvedClass {
  object: ClusterClass;
  spec: ClassSpec;
  templateOf(holder: { templateRef: TemplateRef }): ClassTemplate;
  /** Changes whenever the spec of the class or of one of its templates does. */
  revision: string;
}

const digests = new WeakMap<KubeObject, string>();

/** Cached, since every cluster of a class asks at every reconcile. */
function specDigest(object: KubeObject & { spec?: unknown }): string {
  if (!digests.has(object)) digests.set(object, digest(object.spec ?? {}, 16));
  return digests.get(object)!;
}

export async function readClass(cluster: Cluster, read: Read): Promise<ResolvedClass> {
  const classRef = classOf(cluster)!;
  const object = await read.get(ClusterClass, classRef);
  if (!object) throw cannotExpand(`ClusterClass ${keyOf(classRef)} does not exist`);
  const refusal = refusalOf(ClusterClass, object);
  if (refusal) throw cannotExpand(refusal);

  const idOf = (ref: TemplateRef) => qualifiedKey(typeOf(ref), ref);
  // Many classes offer MachinePools of a kind that is not installed, which matters only to a Cluster that uses one.
  const usesMachinePools = Boolean(cluster.spec.topology?.workers?.machinePools?.length);
  const templates = new Map<string, TemplateObject>();
  for (const { ref, path } of templateRefsOf(object.spec)) {
    const template = await read.get<TemplateObject>(typeOf(ref), beside(object, ref.name));
    if (!template && path.includes("machinePools") && !usesMachinePools) continue;
    if (!template) throw cannotExpand(`${titleOf(object)} names ${ref.kind} ${ref.name}, which does not exist`);
    templates.set(idOf(ref), template);
  }
  return {
    object,
    spec: object.spec,
    templateOf: ({ templateRef: ref }) => ({ ref, object: templates.get(idOf(ref))! }),
    revision: digest([object, ...templates.values()].map(specDigest), 12),
  };
}
