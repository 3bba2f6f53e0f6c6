// Finds what an earlier `up` applied to a cluster and the input no longer holds.

import * as z from "zod";
import { closure } from "../../api/collections.ts";
import { kindOfClone } from "../../api/contract.ts";
import { readJson } from "../../api/json.ts";
import { ConfigMap, Secret } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import {
  Annotation,
  annotationOf,
  controllerOf,
  isDeleting,
  Label,
  labelOf,
  ownerOf,
  titleOf,
  typeOf,
} from "../../api/meta.ts";
import type { KubeObject, Manifest, ResourceType } from "../../api/object.ts";
import { stringMap } from "../../api/schema.ts";
import type { AfterApply } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { deletionRank, referencedTitles, SECRET_OF_CLUSTER } from "../references.ts";
import type { Prepared } from "./prepare.ts";

const record = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string(), labels: stringMap.optional() }),
});

/** The manifest that `up` last applied. kubectl ends its own record with a line break. */
function appliedManifest(object: KubeObject, registry: KindRegistry): Manifest | undefined {
  const text = annotationOf(object, Annotation.lastApplied);
  const isDerived =
    labelOf(object, Label.topologyOwned) !== undefined || registry.hooksOf(typeOf(object)).sourceOf?.(object);
  const manifest = text?.endsWith("\n") || isDerived ? undefined : readJson(text, record);
  return manifest?.kind === object.kind && manifest.metadata.name === object.metadata.name ? manifest : undefined;
}

/** What the user declared counts, since a controller also labels what a cluster only borrows, such as a host. */
function belongsTo(
  cluster: KubeObject,
  { object, manifest }: { object: KubeObject; manifest: Manifest },
  registry: KindRegistry,
): boolean {
  if (isDeleting(object) || registry.hooksOf(typeOf(object)).role === "cluster") return false;
  const isUsedByName = object.kind === Secret.kind && SECRET_OF_CLUSTER.test(object.metadata.name);
  if (isUsedByName || (controllerOf(object)?.uid ?? cluster.metadata.uid) !== cluster.metadata.uid) return false;
  const declared = registry.clusterOf(manifest);
  if (declared) return declared.type.kind === cluster.kind && declared.ref.name === cluster.metadata.name;
  const owners = object.metadata.ownerReferences ?? [];
  return (
    kindOfClone(object.kind) !== object.kind &&
    owners.length > 0 &&
    owners.every(({ uid }) => uid === cluster.metadata.uid)
  );
}

/** The stored clusters that the input declares. An input with only a part of a cluster says nothing of the rest. */
export const declaredClusters = ({ changes }: Pick<Prepared, "changes">) =>
  changes.flatMap(({ hooks, before }) => (hooks?.role === "cluster" && before ? [before] : []));

/** Pools and Machines come first, and the templates that they use last. */
export async function findLeftovers(
  prepared: Prepared,
  registry: KindRegistry,
  list: AfterApply["list"],
): Promise<KubeObject[]> {
  const declared = new Map(prepared.changes.map(({ after }) => [titleOf(after), after]));
  const kinds = [...registry.kinds.filter(({ namespaced }) => namespaced), ConfigMap, Secret] as ResourceType[];
  const leftovers: KubeObject[] = [];
  const clusters = declaredClusters(prepared);
  for (const namespace of new Set(clusters.map(({ metadata }) => metadata.namespace))) {
    const all = (await Promise.all(kinds.map((kind) => list(kind, { namespace })))).flat();
    const undeclared = all.flatMap((object) => {
      const manifest = declared.has(titleOf(object)) ? undefined : appliedManifest(object, registry);
      return manifest ? [{ object, manifest }] : [];
    });
    // The sets and Machines of a pool use its old templates only until they are replaced.
    const users = all.filter(
      (one) => declared.has(titleOf(one)) || !controllerOf(one) || ownerOf(one, Cluster)?.controller,
    );
    const byTitle = new Map(all.map((one) => [titleOf(one), one]));
    const used = (user: KubeObject) =>
      referencedTitles(registry, (declared.get(titleOf(user)) as KubeObject | undefined) ?? user).flatMap(
        (title) => byTitle.get(title) ?? [],
      );
    for (const cluster of clusters.filter(({ metadata }) => metadata.namespace === namespace)) {
      const dropped = new Set(undeclared.filter((one) => belongsTo(cluster, one, registry)).map((one) => one.object));
      if (dropped.size === 0) continue;
      const staying = users.filter((one) => !dropped.has(one));
      const needed = closure(staying, used);
      leftovers.push(...[...dropped].filter((one) => !needed.has(one)));
    }
  }
  return leftovers.toSorted((a, b) => deletionRank(registry, a) - deletionRank(registry, b));
}
