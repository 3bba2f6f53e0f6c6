import { no } from "../../api/conditions.ts";
import { keyOf } from "../../api/meta.ts";
import { validateSpec } from "../../api/validate.ts";
import { asProviderError } from "../../sdk/errors.ts";
import { type LaunchRecord, launchRecordOf } from "../shared/launch-record.ts";
import { RESTING_POLL_MS } from "../shared/polling.ts";
import {
  admitRequest,
  type Attempt,
  failureOfCreate,
  type InstanceInputs,
  latestOf,
  stampOf,
  writeRecord,
} from "./attempt.ts";
import { joinBatch, launchBatch, repeatBatch, type Request } from "./batch-launch.ts";
import { readBootstrapData } from "./owners.ts";
// Launches one machine, alone or in a batch.

const BOOTSTRAP_RECHECK_MS = 5_000;
const QUEUED: Attempt = { ended: "queued" };

export interface Search {
  /** When the search that found no instance was sent. */
  at: number;
  /** A create may have taken effect without being visible to it. */
  inDoubt: boolean;
}

async function prepare(machine: InstanceInputs, inputs: unknown, sentAt: string | undefined) {
  const { ctx, driver, state } = machine;
  if (!driver.prepare) return undefined;
  await writeRecord(machine, { account: driver.account, inputs, sentAt });
  try {
    return (await driver.prepare(inputs))?.waitingFor;
  } catch (error) {
    if (asProviderError(error).reason === "Transient") state.preparedInDoubtAt = ctx.clock.now();
    throw error;
  }
}

async function launchAlone(machine: InstanceInputs, { inputs, bootstrap }: Request, search: Search): Promise<Attempt> {
  const { driver, state } = machine;
  const { account } = driver;
  const earlier = launchRecordOf(latestOf(machine))?.sentAt;
  const waitingFor = await prepare(machine, inputs, earlier);
  if (waitingFor)
    return { ended: "waiting", ready: no("PreparingLaunch", `Waiting for ${waitingFor}`), periodMs: driver.pollMs };

  await writeRecord(machine, { account, inputs, sentAt: stampOf(machine) });
  state.observation = undefined;
  state.admitted = false;
  try {
    return { ended: "launched", instance: await driver.create(inputs, bootstrap) };
  } catch (error) {
    const unclear = failureOfCreate(machine, error) === "Transient";
    const sentAt = unclear ? stampOf(machine) : search.inDoubt ? earlier : undefined;
    await writeRecord(machine, { account, inputs, sentAt });
    throw error;
  }
}

function mayJoinBatch({ driver, unrecordedUntil }: InstanceInputs, record: LaunchRecord | undefined, search: Search) {
  if (!driver.batches || driver.batches.maxSize < 2 || driver.prepare) return false;
  return record ? record.batchable === true : search.at >= unrecordedUntil + driver.settleMs;
}

export async function attemptLaunch(machine: InstanceInputs, search: Search): Promise<Attempt> {
  const { ctx, kind, driver, state, limits, launch } = machine;
  const object = latestOf(machine);
  const record = launchRecordOf(object);
  if ("obstacle" in launch) {
    const ready = launch.obstacle === "reportedByOwner" ? undefined : launch.obstacle;
    return { ended: "waiting", ready, periodMs: RESTING_POLL_MS };
  }
  state.admitted ||= limits.instances(driver)?.tryAcquire(keyOf(object.metadata), ctx.subscriber.wake) ?? true;
  const batched = record?.batch !== undefined || mayJoinBatch(machine, record, search);
  if (!state.admitted || (!batched && !admitRequest(machine))) return QUEUED;

  const bootstrap = await readBootstrapData(ctx, object, launch.dataSecretName);
  if ("status" in bootstrap) return { ended: "waiting", ready: bootstrap, periodMs: BOOTSTRAP_RECHECK_MS };
  // Reuses the inputs of a create that may have taken effect, since new ones could defeat its idempotency key.
  const inputs = record?.sentAt ? record.inputs : await driver.resolve(validateSpec(kind, object).value, bootstrap);
  const request = { inputs, bootstrap };
  if (!batched) return launchAlone(machine, request, search);
  if (record?.batch) return repeatBatch(machine, request, { ...record, batch: record.batch }, search.inDoubt);

  const key = driver.batches?.keyOf(inputs, bootstrap);
  if (key === undefined) return admitRequest(machine) ? launchAlone(machine, request, search) : QUEUED;
  const group = await joinBatch(machine, key);
  if (!group) return QUEUED;
  return group.members.length > 1 ? launchBatch(machine, request, group) : launchAlone(machine, request, search);
}
