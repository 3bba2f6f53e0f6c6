// One member's part in a batch. Each member records its slot, and only then is the request sent. A request that got no
// clear answer is repeated with its token, but only if that cannot launch an instance for which no machine waits.

import { digest } from "../../api/json.ts";
import { keyOf } from "../../api/meta.ts";
import { ProviderError } from "../../sdk/errors.ts";
import type { Batch, BootstrapData, Instance } from "../../sdk/machine.ts";
import { isStoreError } from "../../store/errors.ts";
import type { LaunchRecord } from "../shared/launch-record.ts";
import {
  admitRequest,
  type Attempt,
  type BatchMember,
  failureOfCreate,
  type InstanceInputs,
  stampOf,
  writeRecord,
} from "./attempt.ts";
import { Group } from "./batcher.ts";
import { WAITS } from "./conditions.ts";
import { completedBatch, isInSlot, slotsOf, withoutBatch } from "./slots.ts";

export interface Request {
  inputs: unknown;
  bootstrap: BootstrapData;
}

type Batched = LaunchRecord & Required<Pick<LaunchRecord, "batch">>;

/** The first member's record names them all, and must fit into a condition's message. */
const MOST_MEMBERS = 100;
/** A cloud forgets its tokens in the end, and would then launch a repeated batch again. */
const TOKEN_LIFETIME_MS = 3_600_000;
const RETRY: Attempt = { ended: "retry" };

async function join(machine: InstanceInputs, likeness: unknown, member: BatchMember, maxSize: number) {
  const { ctx, object, driver, limits, batcher } = machine;
  // A batch stays within one cluster, since a pause, a move and a shard each take a whole cluster.
  const key = digest([driver.account, ctx.cluster && keyOf(ctx.cluster), likeness], 32);
  const group = batcher.join({ key, member, maxSize, admit: () => admitRequest(machine), subscriber: ctx.subscriber });
  if (group) limits.leave(keyOf(object.metadata));
  return group;
}

/** Undefined if the machine has to wait for the rate limiter. */
export function joinBatch(machine: InstanceInputs, key: string): Promise<Group<BatchMember> | undefined> {
  const maxSize = Math.min(machine.driver.batches?.maxSize ?? 1, MOST_MEMBERS);
  return join(machine, key, { identity: machine.state.identity }, maxSize);
}

/** `record` is written first, unless the batch is known to have taken effect. Undefined if nothing was sent. */
function send(machine: InstanceInputs, request: Request, group: Group<BatchMember>, batch: Batch, record?: Batched) {
  const { ctx, driver, state } = machine;
  const { inputs, bootstrap } = request;
  async function prepare(): Promise<void> {
    if (!record) return;
    // The status keeps the list of members, so that one that loses its annotations can find its slot again.
    await writeRecord(machine, { ...record, sentAt: stampOf(machine) }, record.batch.identities !== undefined);
    await driver.batches?.stage?.(inputs, bootstrap);
  }
  state.observation = undefined;
  state.admitted = false;
  return group.send(prepare(), () => (ctx.checkLease(), driver.batches!.create(inputs, bootstrap, batch)));
}

async function leave(machine: InstanceInputs, record: Batched): Promise<void> {
  machine.state.emptyBatch = record.batch.token;
  await writeRecord(machine, withoutBatch(record));
}

async function takeInstance(machine: InstanceInputs, record: Batched, instances: Instance[]): Promise<Attempt> {
  const instance = instances.find((one) => isInSlot(one, record.batch));
  if (instance) return { ended: "launched", instance };
  await leave(machine, record);
  throw new ProviderError(
    "NoCapacity",
    `The cloud launched only ${instances.length} of ${record.batch.size} instances`,
  );
}

export async function launchBatch(
  machine: InstanceInputs,
  request: Request,
  group: Group<BatchMember>,
): Promise<Attempt> {
  const { driver, state } = machine;
  const { token } = group;
  const identities = group.members.map(({ identity }) => identity);
  const index = identities.indexOf(state.identity);
  const slot = { token, index, size: identities.length, identities: index === 0 ? identities : undefined };
  const record = { account: driver.account, inputs: request.inputs, batchable: true, batch: slot };

  const instances = await send(machine, request, group, { token, identities }, record).catch(async (error: unknown) => {
    const reason = group.sent ? failureOfCreate(machine, error) : undefined;
    // An account's policy may refuse a batch and allow a single launch, such as one that demands a name tag.
    const batchable = reason !== "Unauthorized" && reason !== "InvalidSpec";
    if (reason === "Transient") await writeRecord(machine, { ...record, sentAt: stampOf(machine) });
    else if (isStoreError(error) && !group.sent) state.emptyBatch = token;
    else await leave(machine, { ...record, batchable });
    throw error;
  });
  if (instances) return takeInstance(machine, record, instances);
  state.emptyBatch = token;
  return RETRY;
}

/** Gives the slot up once a search proves it empty. It is still searched, so that a late instance is terminated. */
async function abandon(machine: InstanceInputs, record: Batched, inDoubt: boolean): Promise<Attempt> {
  if (inDoubt) return { ended: "waiting", ready: WAITS.searchToSettle, periodMs: machine.driver.pollMs };
  await writeRecord(machine, { ...withoutBatch(record), abandoned: slotsOf(record) });
  return RETRY;
}

export async function repeatBatch(
  machine: InstanceInputs,
  request: Request,
  record: Batched,
  inDoubt: boolean,
): Promise<Attempt> {
  const { ctx, type, object, driver, state } = machine;
  const { token, index, size } = record.batch;
  const repeatable = driver.idempotent && request.inputs !== undefined;
  const key = repeatable ? driver.batches?.keyOf(request.inputs, request.bootstrap) : undefined;
  if (key === undefined) return abandon(machine, record, inDoubt);

  const isRecent = ctx.clock.now() < state.times.latest("create", record.sentAt) + TOKEN_LIFETIME_MS;
  const completed = isRecent ? await completedBatch(ctx.objects, type, object, token) : undefined;
  const group = await join(machine, [token, key], { identity: state.identity, index, completed }, size);
  if (!group) return { ended: "queued" };
  const known = group.members.find((member) => member.completed)?.completed;
  if (!known && group.members.length < size) return abandon(machine, record, inDoubt);

  const identities = group.members.toSorted((a, b) => a.index! - b.index!).map(({ identity }) => identity);
  const reply = send(machine, request, group, known ?? { token, identities }, known ? undefined : record);
  const instances = await reply.catch(async (error: unknown) => {
    if (isStoreError(error) && !group.sent) throw error;
    const reason = group.sent ? failureOfCreate(machine, error) : undefined;
    if (reason === "Transient" && !known) await writeRecord(machine, { ...record, sentAt: stampOf(machine) });
    else if (!group.sent || reason === "Throttled" || inDoubt) await writeRecord(machine, record);
    else await abandon(machine, record, false);
    throw error;
  });
  return instances ? takeInstance(machine, record, instances) : RETRY;
}
