// The token buckets in "Request throttling for the Amazon EC2 API".

import type { Exchange } from "./exchange.ts";
import { Refusal } from "./query.ts";

class Bucket {
  readonly #size: number;
  readonly #perSecond: number;
  #tokens: number;
  #filledAt = performance.now();

  constructor(size: number, perSecond: number) {
    this.#tokens = this.#size = size;
    this.#perSecond = perSecond;
  }

  has(count: number): boolean {
    const now = performance.now();
    this.#tokens = Math.min(this.#size, this.#tokens + ((now - this.#filledAt) * this.#perSecond) / 1_000);
    this.#filledAt = now;
    return this.#tokens >= count;
  }

  take(count: number): void {
    this.#tokens -= count;
  }
}

/** The buckets of one account and region. */
export class RateLimits {
  /** The actions that have been throttled, in order. */
  readonly throttled: string[] = [];
  readonly #launches = new Bucket(5, 2);
  readonly #instances = new Bucket(1_000, 2);
  readonly #tags = new Bucket(100, 10);

  check({ service, action, params }: Exchange): void {
    const costs = service === "ec2" ? this.#costsOf(action, params) : [];
    if (!costs.every(([bucket, count]) => bucket.has(count))) {
      this.throttled.push(action);
      throw new Refusal("RequestLimitExceeded", "Request limit exceeded.", 503);
    }
    for (const [bucket, count] of costs) bucket.take(count);
  }

  #costsOf(action: string, params: URLSearchParams): [Bucket, number][] {
    if (action === "CreateTags") return [[this.#tags, 1]];
    if (action !== "RunInstances") return [];
    return [
      [this.#launches, 1],
      [this.#instances, Number(params.get("MaxCount"))],
    ];
  }
}
