import type { Random } from "./random.ts";

/** How likely each fault is at each opportunity, in a run that has it at all. */
const RATES = {
  crash: 0.003,
  crashAtCloud: 0.15,
  freeze: 0.001,
  partition: 0.001,
  slowCall: 0.02,
  lostRequest: 0.015,
  lostReply: 0.02,
  throttling: 0.02,
  conflict: 0.04,
  laggingWatch: 0.3,
  droppedWatch: 0.02,
  silentWatch: 0.004,
  expiredWatch: 0.15,
  cloudLostRequest: 0.08,
  cloudLostReply: 0.25,
  cloudThrottling: 0.1,
  noCapacity: 0.1,
  partialBatch: 0.3,
  /** Its reply is lost, and no search shows its servers for as long as the cloud may lag. */
  hiddenBatch: 0.6,
  staleSearch: 0.9,
  overdueSearch: 0.3,
  clockSkew: 0.9,
};

export type Fault = keyof typeof RATES;

export const FAULTS = Object.keys(RATES) as Fault[];

/** Each run has only some kinds of fault: with all at once, little would get far enough to go wrong. */
export class Weather {
  readonly faults: ReadonlySet<Fault>;
  readonly struck: Partial<Record<Fault, number>> = {};
  calm = false;
  /** No fault strikes for a while. */
  suspended = false;
  readonly #random: Random;

  constructor(random: Random) {
    this.#random = random;
    this.faults = new Set(FAULTS.filter(() => random.chance(0.6)));
  }

  strikes(fault: Fault): boolean {
    if (this.calm || this.suspended || !this.faults.has(fault) || !this.#random.chance(RATES[fault])) return false;
    this.struck[fault] = (this.struck[fault] ?? 0) + 1;
    return true;
  }
}
