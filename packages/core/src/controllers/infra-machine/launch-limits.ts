import type { Clock } from "../../runtime/clock.ts";
import { type Rate, RateLimiter } from "../../runtime/rate-limiter.ts";
import type { MachineDriver } from "../../sdk/machine.ts";

/** The launch rate limiters of each cloud account. */
export class LaunchLimits {
  readonly #clock: Clock;
  readonly #limiters = new Map<string, RateLimiter>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  requests({ account, launchRate }: MachineDriver): RateLimiter | undefined {
    return this.#limiter(`requests of ${account}`, launchRate);
  }

  instances({ account, batches }: MachineDriver): RateLimiter | undefined {
    return this.#limiter(`instances of ${account}`, batches?.instanceRate);
  }

  leave(key: string): void {
    for (const limiter of this.#limiters.values()) limiter.leave(key);
  }

  close(): void {
    for (const limiter of this.#limiters.values()) limiter.close();
  }

  #limiter(name: string, rate: Rate | undefined): RateLimiter | undefined {
    if (rate && !this.#limiters.has(name)) this.#limiters.set(name, new RateLimiter(this.#clock, rate));
    return this.#limiters.get(name);
  }
}
