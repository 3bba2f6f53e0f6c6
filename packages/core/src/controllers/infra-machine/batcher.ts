import { randomUUID } from "node:crypto";
import { batch } from "../../runtime/batch.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Subscriber, Topics } from "../../runtime/topics.ts";
import type { Instance } from "../../sdk/machine.ts";
// Gathers the reconciles that are about to launch alike machines, and makes one call for them all.

const WINDOW = { idleMs: 150, maxMs: 1_000 };

/** The members of one request. Each stays in its own reconcile until the request has ended, as a pause requires. */
export class Group<Member> {
  readonly members: readonly Member[];
  readonly token = randomUUID();
  /** Whether the request has been made. */
  sent = false;
  readonly #preparations: Promise<void>[] = [];
  readonly #reply: Promise<Instance[] | undefined>;
  #settle!: (reply: Promise<Instance[] | undefined>) => void;

  constructor(members: readonly Member[]) {
    this.members = members;
    this.#reply = new Promise((resolve) => (this.#settle = resolve));
  }

  /**
   * Every member must call this. Once all preparations have succeeded, it runs one member's `create`. Otherwise it
   * throws the member's own failure, or returns undefined.
   */
  async send(preparation: Promise<void>, create: () => Promise<Instance[]>): Promise<Instance[] | undefined> {
    if (this.#preparations.push(preparation) === this.members.length) this.#settle(this.#request(create));
    const [, instances] = await Promise.all([preparation, this.#reply]);
    return instances;
  }

  async #request(create: () => Promise<Instance[]>): Promise<Instance[] | undefined> {
    const results = await Promise.allSettled(this.#preparations);
    this.sent = results.every(({ status }) => status === "fulfilled");
    return this.sent ? create() : undefined;
  }
}

export interface Application<Member> {
  /** Members with the same key share a group. */
  key: string;
  member: Member;
  maxSize: number;
  /** Takes the rate limiter's token for a new group. If there is none, the limiter wakes the caller later. */
  admit(): boolean;
  subscriber: Subscriber;
}

export class Batcher<Member> {
  readonly #clock: Clock;
  readonly #open = new Map<string, (member: Member, signal: AbortSignal) => Promise<Group<Member>>>();
  readonly #waiting = new Topics<never>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves once the group is complete. Undefined if none is open and none can be: the subscriber is then woken. */
  join(application: Application<Member>): Promise<Group<Member>> | undefined {
    const { key, member, maxSize, subscriber } = application;
    if (!this.#open.has(key)) {
      if (!application.admit()) return void this.#waiting.subscribe(key, subscriber);
      const close = async (members: Member[]) => {
        this.#open.delete(key);
        const group = new Group(members);
        return () => group;
      };
      this.#open.set(key, batch(close, { ...WINDOW, clock: this.#clock, maxItems: maxSize }));
      this.#waiting.publish(key, undefined, undefined);
    }
    // No member leaves a group, because the others would wait for it.
    return this.#open.get(key)!(member, new AbortController().signal);
  }
}
