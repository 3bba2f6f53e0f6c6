// Reads the batches in launch records.

import type { ContractObject } from "../../api/contract.ts";
import { beside } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { Client } from "../../runtime/client.ts";
import type { Index } from "../../runtime/indexer.ts";
import type { Batch, BatchSlot, Instance } from "../../sdk/machine.ts";
import type { InfraKind } from "../shared/infra-status.ts";
import { type LaunchRecord, launchRecordOf } from "../shared/launch-record.ts";

/** Every slot that may hold an instance of this machine. */
export const slotsOf = (record: LaunchRecord | undefined): BatchSlot[] =>
  [record?.batch ?? [], record?.abandoned ?? []].flat().map(({ token, index }) => ({ token, index }));

export const isInSlot = ({ slot }: Instance, { token, index }: BatchSlot) =>
  slot?.token === token && slot.index === index;

/** The record once its batch is known to have launched nothing for this machine. */
export const withoutBatch = (record: LaunchRecord): LaunchRecord => ({
  ...record,
  batch: undefined,
  sentAt: undefined,
});

/** A damaged record is left to its own object's reconcile to report. */
function batchOf(object: KubeObject): LaunchRecord["batch"] {
  try {
    return launchRecordOf(object)?.batch;
  } catch {
    return undefined;
  }
}

const byToken: Index<ContractObject> = (object) => [batchOf(object)?.token];
const byMember: Index<ContractObject> = (object) => batchOf(object)?.identities ?? [];

/** Returns the batch if another member has an instance from it, so that repeating it can launch nothing more. */
export async function completedBatch(
  objects: Client,
  type: InfraKind,
  object: KubeObject,
  token: string,
): Promise<Batch | undefined> {
  const records = (await objects.select(type, byToken, beside(object, token))).map(batchOf);
  const identities = records.find((record) => record?.identities)?.identities;
  return identities && records.some((record) => record?.filled) ? { token, identities } : undefined;
}

/** For an object whose record was stripped during its launch: what the first member of its batch has recorded. */
export async function recordFromBatch(
  objects: Client,
  type: InfraKind,
  object: KubeObject,
  identity: string,
): Promise<LaunchRecord | undefined> {
  const [first] = await objects.select(type, byMember, beside(object, identity));
  const { account, sentAt, batch } = (first && launchRecordOf(first)) ?? {};
  if (!batch?.identities) return undefined;
  const { token, size, identities } = batch;
  return { account, sentAt, batch: { token, size, index: identities.indexOf(identity) } };
}
