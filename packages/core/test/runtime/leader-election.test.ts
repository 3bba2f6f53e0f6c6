// The Lease's rules in virtual time. The contract suite runs the election on a real API server.

import { Namespace, openEmbeddedStore, StoreError } from "@ironherd/core";
import { ManualClock } from "@ironherd/core/testing";
import { expect, onTestFinished, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { acquireLeadership } from "../../src/runtime/leader-election.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { MANAGER_LEASE } from "../../src/runtime/shards.ts";

async function election() {
  const clock = new ManualClock();
  const real = await openEmbeddedStore();
  await real.create(Namespace, { metadata: { name: MANAGER_LEASE.namespace } });
  onTestFinished(() => real.close());

  const warnings = [];
  const log = { ...silentLogger, warn: (_, message) => warnings.push(message) };

  function candidate(skewMs = 0, shard = {}) {
    const state = { cutOff: false, leadership: undefined, leads: () => state.leadership?.lost.aborted === false };
    const call =
      (method) =>
      (...args) =>
        state.cutOff ? Promise.reject(new StoreError("Unavailable", "cut off")) : real[method](...args);
    const store = { get: call("get"), list: call("list"), create: call("create"), patch: call("patch") };
    const ownClock = { now: () => clock.now() + skewMs, after: clock.after.bind(clock) };
    const signal = new AbortController().signal;
    void acquireLeadership({ store, clock: ownClock, log, signal, shard }).then(
      (leadership) => (state.leadership = leadership),
    );
    return state;
  }
  return { clock, real, candidate, warnings };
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

test.for([
  [{ namespace: "a" }, { namespace: "b" }, 2],
  [{ watchFilter: "east" }, { watchFilter: "west" }, 2],
  [{ namespace: "a", watchFilter: "east" }, { namespace: "a", watchFilter: "west" }, 2],
  [{}, { namespace: "a" }, 1],
  [{ namespace: "a" }, { watchFilter: "east" }, 1],
  [{ watchFilter: "east" }, { watchFilter: "east" }, 1],
])("the shares %j and %j, asked for at once, have %i leaders", async ([one, other, leaders]) => {
  const { clock, candidate } = await election();
  const both = [candidate(0, one), candidate(0, other)];
  const counts = new Set();
  for (let step = 0; step < 200; step++) {
    await clock.advance(250);
    counts.add(both.filter(({ leads }) => leads()).length);
  }
  expect([Math.max(...counts), both.filter(({ leads }) => leads()).length]).toEqual([leaders, leaders]);
});

test("a share's leader that is cut off stops before the leader of the whole starts", async () => {
  const { clock, candidate } = await election();
  const part = candidate(0, { namespace: "a" });
  await clock.advance(0);
  const whole = candidate();
  await clock.advance(60_000);
  expect([part.leads(), whole.leads()]).toEqual([true, false]);
  part.cutOff = true;
  for (let step = 0; step < 200 && !whole.leadership; step++) await clock.advance(100);
  expect([part.leads(), whole.leads()]).toEqual([false, true]);
});

test.for(["{", "[]", '{"namespace":7}'])(
  "a Lease whose shard reads %s covers everything while it is held",
  async (text) => {
    const { clock, real, candidate, warnings } = await election();
    const metadata = { ...MANAGER_LEASE, name: "ironherd-damaged", annotations: { "ironherd.io/share": text } };
    await real.create(Lease, { metadata, spec: { holderIdentity: "another", leaseDurationSeconds: 600 } });
    const ours = candidate(0, { namespace: "a" });
    await clock.advance(60_000);
    expect(ours.leads()).toBe(false);
    expect(warnings).toEqual([expect.stringContaining("kube-system/ironherd-damaged")]);
    await real.patch(Lease, metadata, { spec: { holderIdentity: null } });
    await clock.advance(60_000);
    expect(ours.leads()).toBe(true);
  },
);
