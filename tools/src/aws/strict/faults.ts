import { Refusal, type Reply } from "./query.ts";

export interface Hold {
  /** Resolves once a request is being held. */
  reached: Promise<void>;
  release: () => void;
}

export interface Failure {
  code: string;
  /** 400 unless given. */
  status?: number;
  message?: string;
  /** Counts requests, so an SDK's own retries use it up. Without it, the failure lasts until switched off. */
  times?: number;
}

/** An action by name, or a test that is asked about each request's action until it has struck. */
export type Target = string | ((action: string) => boolean);

type Fault =
  | { kind: "before" | "after"; wait: () => Promise<void> }
  | { kind: "lose" }
  | { kind: "fail"; refusal: Refusal };

/** Faults that lie in wait for requests. Those of one kind for one action strike in the order given. */
export class Faults {
  readonly #armed = new Set<{ action: Target; fault: Fault; remaining: number }>();

  holdNext(action: Target, when: "before" | "after"): Hold {
    const reached = latch();
    const released = latch();
    const wait = () => {
      reached.open();
      return released.opened;
    };
    this.#arm(action, { kind: when, wait }, 1);
    return { reached: reached.opened, release: released.open };
  }

  loseReplies(action: Target, times: number): () => void {
    return this.#arm(action, { kind: "lose" }, times);
  }

  fail(action: Target, { code, status, message = `Injected ${code}`, times = Infinity }: Failure): () => void {
    return this.#arm(action, { kind: "fail", refusal: new Refusal(code, message, status) }, times);
  }

  /** Runs `act` amid the faults armed for `action`. A request that is made to fail never gets that far. */
  async around(action: string, act: () => Promise<Reply>): Promise<Reply | "lost"> {
    await this.#take(action, "before")?.wait();
    const failure = this.#take(action, "fail");
    if (failure) throw failure.refusal;

    const hold = this.#take(action, "after");
    const loss = this.#take(action, "lose");
    const reply = await act();
    await hold?.wait();
    return loss ? "lost" : reply;
  }

  #arm(action: Target, fault: Fault, times: number): () => void {
    const entry = { action, fault, remaining: times };
    if (times > 0) this.#armed.add(entry);
    return () => void this.#armed.delete(entry);
  }

  #take<Kind extends Fault["kind"]>(action: string, kind: Kind): (Fault & { kind: Kind }) | undefined {
    for (const entry of this.#armed) {
      if (!isKind(entry.fault, kind)) continue;
      if (typeof entry.action === "string" ? entry.action !== action : !entry.action(action)) continue;
      if (--entry.remaining <= 0) this.#armed.delete(entry);
      return entry.fault;
    }
    return undefined;
  }
}

function isKind<Kind extends Fault["kind"]>(fault: Fault, kind: Kind): fault is Fault & { kind: Kind } {
  return fault.kind === kind;
}

function latch(): { opened: Promise<void>; open: () => void } {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}
