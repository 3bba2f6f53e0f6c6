import type { Instance } from "../../sdk/machine.ts";
import type { LaunchRecord } from "../shared/launch-record.ts";
import type { RecordedTimes } from "../shared/recorded-times.ts";
import type { ObservedState } from "./next-step.ts";

export interface Observation {
  instances: Instance[];
  /** When the request was sent. */
  at: number;
  /** Reconciles reuse the observation until then, so that a requeue costs no cloud call. */
  until: number;
  /** From the reply to a create, not from a search. */
  fromCreate?: boolean;
}

/** Kept between reconciles of one InfraMachine. It only saves calls and time, so a restart may lose all of it. */
export interface InstanceState {
  /** Held here until it is written with the first launch record. */
  identity: string;
  /** The last record that this process wrote. An ordinary launch has no copy in the status until it is over. */
  record?: LaunchRecord;
  account?: string;
  observation?: Observation;
  times: RecordedTimes;
  missingSince?: number;
  deleteSent: ObservedState["deleteSent"];
  /** A digest of the inputs with which the driver's `ensure` last finished. */
  ensured?: string;
  /** When `prepare` last failed with an unknown outcome. After a restart, it is assumed to have just done so. */
  preparedInDoubtAt?: number;
  /** The instance rate limiter has admitted the next launch. */
  admitted?: boolean;
  /** The token of a batch that launched nothing for this machine, in case the record could not be updated. */
  emptyBatch?: string;
}
