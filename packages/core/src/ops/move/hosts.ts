// What a move must know of the bare-metal hosts that Ironherd drives itself.

import { digest } from "../../api/json.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { annotationOf, type Draft, type ObjectRef, timestamp } from "../../api/object.ts";
import { tombstoneOf } from "../../api/tombstone.ts";
import type { Client } from "../../runtime/client.ts";
import { isHost, type Item } from "./item.ts";

export const METAL3_PAUSE = "baremetalhost.metal3.io/paused";

/** Metal3's own pause keeps its operator off such a host for good, so Cluster API's pause is the one that counts. */
export const isDrivenHost = (item: Item) =>
  isHost(item) && annotationOf(item.object, METAL3_PAUSE) === "ironherd.io/driver";

/** A spare host has no Cluster whose tombstone would hold it, should GitOps declare it again. */
export const hostTombstoneOf = ({ namespace, name }: ObjectRef) =>
  tombstoneOf({ namespace, name: `host.${name.length > 200 ? digest(name, 32) : name}` });

export const newHostTombstone = (host: ObjectRef, home: { location: string }, now: number): Draft<ConfigMap> => ({
  metadata: hostTombstoneOf(host),
  data: { version: "1", host: host.name, movedTo: home.location, movedAt: timestamp(now) },
});

/** Says where a BareMetalHost of this name has moved to, if it has. Nothing here may then act on it. */
export async function departureOfHost(objects: Client, host: ObjectRef): Promise<string | undefined> {
  const tombstone = await objects.fetch(ConfigMap, hostTombstoneOf(host));
  const home = tombstone?.data?.movedTo ?? "another manager";
  return (
    tombstone && `It has moved to ${home}. If nothing drives it there, delete the ConfigMap ${tombstone.metadata.name}`
  );
}
