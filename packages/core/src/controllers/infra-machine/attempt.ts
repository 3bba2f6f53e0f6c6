// What one reconcile of an InfraMachine has to work with, and how it records a launch.

import type { ConditionUpdate } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import type { Kind } from "../../api/kind.ts";
import { keyOf } from "../../api/meta.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { recoveryCopyOf } from "../../reconciler/recovery.ts";
import { asProviderError, type ProviderFailure } from "../../sdk/errors.ts";
import type { Batch, Instance, MachineDriver } from "../../sdk/machine.ts";
import { type InfraKind, saveRecoveryCopy } from "../shared/infra-status.ts";
import { type LaunchRecord, launchRecordOf, recordPatch } from "../shared/launch-record.ts";
import { Batcher } from "./batcher.ts";
import { LaunchLimits } from "./launch-limits.ts";
import type { InstanceState } from "./state.ts";

/** A machine that waits to be launched with others. */
export interface BatchMember {
  identity: string;
  /** Its slot, if it repeats a batch. */
  index?: number;
  /** That batch, if it is known to have taken effect. */
  completed?: Batch;
}

export interface InstanceInputs {
  ctx: ControllerContext<ContractObject>;
  kind: Kind;
  type: InfraKind;
  object: ContractObject;
  driver: MachineDriver;
  state: InstanceState;
  limits: LaunchLimits;
  batcher: Batcher<BatchMember>;
  providerID: string | undefined;
  /** `ensure` runs again when this, the instance or the spec changes. */
  context: unknown;
  /** The bootstrap Secret to launch with, or why no launch is allowed. */
  launch: { dataSecretName: string } | { obstacle: ConditionUpdate | "reportedByOwner" };
  /** Search the cloud before launching, since a missing record does not prove that nothing was launched. */
  searchFirst: boolean;
  /** The latest time at which a create may have been sent whose record has been lost. */
  unrecordedUntil: number;
  /** The last attempt failed, and its error is in the status. */
  retrying: boolean;
}

/** How a try to launch ended. */
export type Attempt =
  | { ended: "launched"; instance: Instance }
  | { ended: "waiting"; ready: ConditionUpdate | undefined; periodMs: number }
  /** A rate limiter wakes the object. */
  | { ended: "queued" }
  | { ended: "retry" };

export const latestOf = ({ ctx, object }: InstanceInputs) => ctx.objects.lastWritten(object);

export const stampOf = ({ state }: InstanceInputs) => state.times.stamp("create");

/** Writes the launch record. Abandoned slots stay in it. With `copy`, it is copied to the status in any case. */
export async function writeRecord(inputs: InstanceInputs, fields: LaunchRecord, copy = false): Promise<void> {
  const { ctx, type, state } = inputs;
  const object = latestOf(inputs);
  const record = { abandoned: launchRecordOf(object)?.abandoned, ...fields };
  const written = await ctx.objects.patch(type, object, recordPatch(object, state.identity, record));
  state.record = record;
  // Updates an existing recovery copy, since a stale one could say that no create was sent.
  if (copy || recoveryCopyOf(written)) await saveRecoveryCopy(ctx, type, written);
  ctx.checkLease();
}

/** Takes a token for one request, or queues the object for one. */
export const admitRequest = ({ ctx, object, driver, limits }: InstanceInputs) =>
  limits.requests(driver)?.tryAcquire(keyOf(object.metadata), ctx.subscriber.wake) ?? true;

/** Returns why a create failed. If the cloud has throttled it, others share the quota. */
export function failureOfCreate({ driver, limits }: InstanceInputs, error: unknown): ProviderFailure {
  const { reason } = asProviderError(error);
  if (reason === "Throttled") limits.requests(driver)?.drain();
  return reason;
}
