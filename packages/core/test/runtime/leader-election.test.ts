// The Lease's rules in virtual time. The contract suite runs the election on a real API server.

import { Namespace, openEmbeddedStore, StoreError } from "@ironherd/core";
import { ManualClock } from "@ironherd/core/testing";
import { expect, onTestFinished, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { acquireLeadership, MANAGER_LEASE } from "../../src/runtime/leader-election.ts";
import { silentLogger } from "../../src/runtime/logger.ts";

async function election() {
  const clock = new ManualClock();
  const real = await openEmbeddedStore();
  await real.create(Namespace, { metadata: { name: MANAGER_LEASE.namespace } });
  onTestFinished(() => real.close());

  function candidate(skewMs = 0) {
    const state = { cutOff: false, leadership: undefined, leads: () => state.leadership?.lost.aborted === false };
    const call =
      (method) =>
      (...args) =>
        state.cutOff ? Promise.reject(new StoreError("Unavailable", "cut off")) : real[method](...args);
    const store = { get: call("get"), create: call("create"), patch: call("patch") };
    const ownClock = { now: () => clock.now() + skewMs, after: clock.after.bind(clock) };
    const signal = new AbortController().signal;
    void acquireLeadership({ store, clock: ownClock, log: silentLogger, signal }).then(
      (leadership) => (state.leadership = leadership),
    );
    return state;
  }
  return { clock, real, candidate };
}

test.for([0, 3_600_000, -3_600_000])(
  "a leader that is cut off stops before the next starts, with clocks %i ms apart",
  async (skewMs) => {
    const { clock, candidate } = await election();
    const first = candidate();
    await clock.advance(0);
    const second = candidate(skewMs);
    await clock.advance(120_000);
    expect([first.leads(), second.leads()]).toEqual([true, false]);

    first.cutOff = true;
    const history = new Set();
    for (let step = 0; step < 200; step++) {
      await clock.advance(100);
      history.add([first, second].map(({ leads }) => Number(leads())).join(""));
    }
    expect([...history]).toEqual(["10", "00", "01"]);
  },
);

test("a leader rides out a short outage", async () => {
  const { clock, candidate } = await election();
  const leader = candidate();
  await clock.advance(0);
  leader.cutOff = true;
  await clock.advance(6_000);
  leader.cutOff = false;
  await clock.advance(60_000);
  expect(leader.leads()).toBe(true);
});

test("a leader whose lease was taken stops, and does not free the other's", async () => {
  const { clock, real, candidate } = await election();
  const leader = candidate();
  await clock.advance(0);
  await real.patch(Lease, MANAGER_LEASE, { spec: { holderIdentity: "another" } });
  await clock.advance(3_000);
  expect(leader.leadership.lost.reason.message).toBe("another manager has taken the lease");
  await leader.leadership.release();
  expect((await real.get(Lease, MANAGER_LEASE)).spec.holderIdentity).toBe("another");
});
