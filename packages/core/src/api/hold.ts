// Holds: why controllers must leave an object alone, and how the user can end that. Pure.

import * as z from "zod";
import { readJson } from "./json.ts";
import type { ConfigMap } from "./kinds/builtin.ts";
import { Annotation, annotationOf } from "./meta.ts";
import type { DraftMeta, ObjectRef } from "./object.ts";

export interface Hold {
  /** The reason of the Paused condition. "Paused" is the user's own pause. */
  reason: "Paused" | "Backup" | "Move" | "Restore" | "Standby" | "Moved";
  /** Names the holder and the remedy. */
  message: string;
}

/** A temporary hold ends with the command that set it, so callers can wait for it. */
export const isTemporary = ({ reason }: Hold) => ["Backup", "Move", "Restore"].includes(reason);

/** A move leaves a tombstone ConfigMap at the source. It holds any cluster of that name, whatever its `version`. */
export const tombstoneOf = ({ namespace, name }: ObjectRef): ObjectRef => ({
  namespace,
  name: `ironherd-moved-${name}`,
});

export const departureOf = (cluster: ObjectRef, { metadata, data }: ConfigMap) =>
  `Cluster ${cluster.name} has moved to ${data?.movedTo ?? "another manager"}: manage it there, or move it back. ` +
  `If it no longer exists, delete the ConfigMap ${metadata.name}`;

/** Holds a restored or copied cluster. It is a ConfigMap so that no write to the Cluster can remove it. */
export const standbyRecordOf = ({ namespace, name }: ObjectRef): ObjectRef => ({
  namespace,
  name: `${name}-ironherd-standby`,
});

const command = (flag: string, { namespace = "default" }: { namespace?: string }) =>
  `"ironherd move ${flag}${namespace === "default" ? "" : ` -n ${namespace}`}"`;

/** How the move annotation and a standby record describe the command that wrote them. */
const holder = z
  .object({
    role: z.string().optional(),
    job: z.string().optional(),
    /** Where the objects go to or come from. */
    peer: z.string().optional(),
    /** The namespace that the command is given, which need not be the object's own. */
    namespace: z.string().optional(),
  })
  .catch({});

type Holder = z.infer<typeof holder>;

function standby(subject: string, { job, peer, ...place }: Holder): Hold {
  const origin = job === "copy" ? `copied from ${peer}` : `restored from ${peer ?? "a backup"}`;
  return {
    reason: "Standby",
    message:
      `${subject} is a standby, ${origin}. Only ${command("--activate", place)} ends this hold: ` +
      "run it once no other manager has these machines",
  };
}

function unfinished(subject: string, { role, job, peer, ...place }: Holder): Hold {
  const leaving = role === "leaving";
  const what = job ? `${job} ${leaving ? "to" : "from"} ${peer}` : `${leaving ? "backup" : "restore"} or move`;
  const undo = leaving ? `run ${command("--abort", place)}` : "add --abort";
  return {
    reason: job === "backup" ? "Backup" : job === "restore" ? "Restore" : "Move",
    message:
      `${subject} is held by an unfinished ${what}. ` +
      `If that "ironherd move" has stopped, run it again to finish it, or ${undo} to undo it`,
  };
}

/** The move annotation holds an object even if the object was unpaused since, or the annotation cannot be read. */
export function moveHoldOf(subject: string, object: { metadata: DraftMeta }): Hold | undefined {
  const text = annotationOf(object, Annotation.move);
  if (text === undefined) return undefined;
  const stored = readJson(text, holder);
  if (!stored)
    return { reason: "Move", message: `${subject} is held by its annotation ${Annotation.move}, which is damaged` };
  const writer = { namespace: object.metadata.namespace, ...stored };
  return writer.role === "restored" ? standby(subject, writer) : unfinished(subject, writer);
}

/** Reads a cluster's tombstone and standby record, which are ConfigMaps in its namespace. */
export async function readHolds(
  read: (ref: ObjectRef) => Promise<ConfigMap | undefined>,
  cluster: ObjectRef,
): Promise<{ departure?: string; standby?: Hold }> {
  const [tombstone, record] = await Promise.all([read(tombstoneOf(cluster)), read(standbyRecordOf(cluster))]);
  return {
    ...(tombstone && { departure: departureOf(cluster, tombstone) }),
    ...(record && { standby: standby(`Cluster ${cluster.name}`, holder.parse(record.data)) }),
  };
}
