import * as z from "zod";
import { memoized } from "../../api/collections.ts";
import { unknown } from "../../api/conditions.ts";
import { readJson } from "../../api/json.ts";
import { Annotation, annotationOf, infrastructureFinalizer } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { identityOf } from "../../reconciler/identity.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { withFinalizer } from "../../runtime/client.ts";

const slot = z.object({ token: z.string(), index: z.int() });

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const launchRecord = z.object({
  /** The cloud account. Absent on an adopted machine until its instance has been observed. */
  account: z.string().optional(),
  /** What the provider resolved. Absent on a machine that was adopted. */
  inputs: z.unknown().optional(),
  /** How a pool's provider reaches the account without the InfraCluster. */
  location: z.unknown().optional(),
  /** When the last create that may have taken effect was sent. Absent when each one was refused. */
  sentAt: z.iso.datetime().optional(),
  /** The machine's slot, if that create was a batch. */
  batch: slot
    .extend({
      size: z.int(),
      /** Of all members. Only the first member records them. */
      identities: z.array(z.string()).optional(),
      /** The provider ID is that of the instance in this slot. */
      filled: z.boolean().optional(),
    })
    .optional(),
  /** Slots of batches that got no clear answer, and were still empty after the settling time. */
  abandoned: z.array(slot).optional(),
  /** The machine may join a batch. One that has been launched alone stays so, since its identity is that create's key. */
  batchable: z.boolean().optional(),
});

export type LaunchRecord = z.infer<typeof launchRecord>;

/** Throws for a record that cannot be read: "never launched" would be a dangerous guess. */
export const launchRecordOf = memoized((object: KubeObject): LaunchRecord | undefined => {
  const text = annotationOf(recovered(object), Annotation.launch);
  if (text === undefined || !identityOf(object)) return undefined;
  const record = readJson(text, launchRecord);
  if (!record) throw new Error(`The annotation ${Annotation.launch} has been damaged; restore it from a backup`);
  return record;
});

/** Writes the identity, record and finalizer together, so that the object owns whatever has that identity. */
export const recordPatch = (object: KubeObject, identity: string, record: LaunchRecord) => ({
  metadata: {
    annotations: { [Annotation.identity]: identity, [Annotation.launch]: JSON.stringify(record) },
    finalizers: withFinalizer(object, infrastructureFinalizer(object.kind)),
  },
});

export const wrongAccount = (recorded: string, current: string) =>
  unknown("WrongAccount", `This lives in ${recorded}, but the credentials lead to ${current}; restore the right ones`);
