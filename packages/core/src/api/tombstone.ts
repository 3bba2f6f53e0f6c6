// A move leaves a tombstone ConfigMap at the source. It holds any cluster of that name, whatever its `version`.

import type { ConfigMap } from "./kinds/builtin.ts";
import { type Draft, type ObjectRef, timestamp } from "./object.ts";

export const tombstoneOf = ({ namespace, name }: ObjectRef): ObjectRef => ({
  namespace,
  name: `ironherd-moved-${name}`,
});

export const newTombstone = (
  cluster: ObjectRef,
  home: { id: string; location: string },
  now: number,
): Draft<ConfigMap> => ({
  metadata: tombstoneOf(cluster),
  data: { version: "1", cluster: cluster.name, movedTo: home.location, store: home.id, movedAt: timestamp(now) },
});

export const departureOf = (cluster: ObjectRef, { metadata, data }: ConfigMap) =>
  `Cluster ${cluster.name} has moved to ${data?.movedTo ?? "another manager"}: manage it there, or move it back. ` +
  `If it no longer exists, delete the ConfigMap ${metadata.name}`;
