import { clusterNameOf } from "../api/kinds/core.ts";
import type { KubeObject } from "../api/object.ts";
import type { Index } from "../runtime/indexer.ts";

/** By the name of the Cluster that an object is part of. */
export const byCluster: Index<KubeObject> = (object) => [clusterNameOf(object)];

/** By the UID of each owner. */
export const byOwner: Index<KubeObject> = ({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
