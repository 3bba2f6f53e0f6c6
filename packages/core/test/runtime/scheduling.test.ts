import { batch, done, wait } from "@ironherd/core";
import { ManualClock } from "@ironherd/core/testing";
import { describe, expect, test } from "vitest";
import { inParallel } from "../../src/runtime/parallel.ts";
import { RateLimiter } from "../../src/runtime/rate-limiter.ts";
import { WorkQueue } from "../../src/runtime/work-queue.ts";

/** Work that ends when the test says so. */
function gatedQueue(options = {}) {
  const clock = new ManualClock(0);
  const started: string[] = [];
  const gates = new Map();
  const work = (key) => new Promise((resolve) => (started.push(key), gates.set(key, resolve)));
  const queue = new WorkQueue({ clock, work, concurrency: 2, onError() {}, ...options });
  const turn = async (ms = 0) => {
    await clock.advance(ms);
    await clock.advance(0);
  };
  return { queue, started, turn, finish: (key, outcome = done) => (gates.get(key)(outcome), turn()) };
}

describe("the work queue", () => {
  test("runs a key once however often it is added, and once more if it is added meanwhile", async () => {
    const { queue, started, turn, finish } = gatedQueue();
    for (const key of "aaa") queue.add(key);
    await turn();
    for (const key of "aaa") queue.add(key);
    await turn();
    expect(started).toEqual(["a"]);
    await finish("a");
    await finish("a");
    expect([started, queue.idle]).toEqual([["a", "a"], true]);
  });

  test("limits each lane by itself", async () => {
    const { queue, started, turn, finish } = gatedQueue({ laneOf: (key) => key[0] });
    for (const key of ["a1", "a2", "a3", "b1"]) queue.add(key);
    await turn();
    expect(started).toEqual(["a1", "a2", "b1"]);
    await finish("a2");
    expect(started.at(-1)).toBe("a3");
  });

  test("starts a large fleet's keys in order over several turns of the event loop, though none has ended", async () => {
    const { queue, started } = gatedQueue({ laneOf: (key) => key });
    const keys = Array.from({ length: 450 }, (_, index) => String(index));
    for (const key of keys) queue.add(key);
    const counts = [];
    while (counts.length < 3) counts.push(await new Promise(setImmediate).then(() => started.length));
    expect([counts, started]).toEqual([[200, 400, 450], keys]);
  });

  test("a changed key goes ahead of many that come back from a long wait, and runs once", async () => {
    const [clock, started] = [new ManualClock(0), []];
    const work = async (key) => (started.push(key), clock.now() === 0 ? wait(60_000) : done);
    const queue = new WorkQueue({ clock, work, concurrency: 100, onError() {} });
    const keys = Array.from({ length: 100 }, (_, index) => String(index));
    for (const key of keys) queue.add(key);
    await expect.poll(() => queue.idle).toBe(true);
    started.length = 0;
    await clock.advance(60_000);
    queue.add("99");
    await expect.poll(() => started.includes("98") && queue.idle).toBe(true);
    expect(started).toEqual([...keys.slice(0, 40), "99", ...keys.slice(40, 99)]);
  });

  test("comes back after a wait, and rests between turns", async () => {
    const { queue, started, turn, finish } = gatedQueue({ restMs: 100 });
    queue.add("a");
    await turn();
    await finish("a", wait(1_000));
    await turn(999);
    expect(started).toHaveLength(1);
    await turn(1);
    queue.add("a");
    await finish("a");
    await turn(99);
    expect(started).toHaveLength(2);
    await turn(1);
    expect(started).toHaveLength(3);
  });

  test("backs off a failing key, up to a minute, without delaying others", async () => {
    const clock = new ManualClock(0);
    const times = { bad: [], good: [] };
    const work = async (key) => (times[key].push(clock.now()), key === "bad" ? Promise.reject(new Error("no")) : done);
    const queue = new WorkQueue({ clock, work, concurrency: 1, onError() {} });
    queue.add("bad");
    await clock.advance(600_000);
    queue.add("good");
    await clock.advance(0);
    const gaps = times.bad.slice(1).map((at, index) => at - times.bad[index]);
    expect(gaps.slice(0, 12)).toEqual(gaps.slice(0, 12).toSorted((a, b) => a - b));
    expect(gaps[0]).toBeLessThanOrEqual(20);
    expect(gaps.at(-1)).toBeGreaterThanOrEqual(45_000);
    expect(Math.max(...gaps)).toBeLessThanOrEqual(60_000);
    expect(times.good).toEqual([600_000]);
  });

  test("finishes what is under way when it stops, and starts nothing", async () => {
    const { queue, started, turn, finish } = gatedQueue({ concurrency: 1 });
    for (const key of "ab") queue.add(key);
    await turn();
    let stopped = false;
    void queue.stop().then(() => (stopped = true));
    await turn();
    expect(stopped).toBe(false);
    await finish("a");
    expect([stopped, started]).toEqual([true, ["a"]]);
  });
});

describe("a batch", () => {
  const forever = new AbortController().signal;
  function doubler(maxItems = 100) {
    const clock = new ManualClock(0);
    const runs: number[][] = [];
    const resultOf = (n) => {
      if (n < 0) throw new Error("negative");
      return n * 2;
    };
    return {
      clock,
      runs,
      ask: batch(async (inputs) => (runs.push(inputs), resultOf), { clock, idleMs: 100, maxMs: 250, maxItems }),
    };
  }

  test("goes when idle, old or full", async () => {
    const { clock, runs, ask } = doubler(4);
    const answers = [];
    for (const [n, pause] of [
      [1, 100],
      [2, 90],
      [3, 90],
      [4, 90],
      [5, 0],
      [6, 0],
      [7, 0],
      [8, 0],
    ]) {
      answers.push(ask(n, forever));
      await clock.advance(pause);
    }
    expect(runs).toEqual([[1], [2, 3, 4], [5, 6, 7, 8]]);
    expect(await Promise.all(answers)).toEqual([2, 4, 6, 8, 10, 12, 14, 16]);
  });

  test("lets one caller fail or leave without the others", async () => {
    const { clock, runs, ask } = doubler();
    const leaving = new AbortController();
    const answers = Promise.allSettled([ask(1, forever), ask(-1, forever), ask(2, leaving.signal)]);
    leaving.abort(new Error("left"));
    await clock.advance(100);
    expect((await answers).map(({ value, reason }) => value ?? reason.message)).toEqual([2, "negative", "left"]);
    expect(runs).toEqual([[1, -1]]);
  });
});

test("a turnstile lets a burst through, then the rest in order and at its rate, and spends nothing on those who left", async () => {
  const clock = new ManualClock(0);
  const limiter = new RateLimiter(clock, { perSecond: 2, burst: 2 });
  const passed = {};
  const attempt = (key) => limiter.tryAcquire(key, () => attempt(key)) && (passed[key] = clock.now());
  for (const key of "abcde") attempt(key);
  limiter.leave("c");
  await clock.advance(10_000);
  expect(passed).toEqual({ a: 0, b: 0, d: 500, e: 1_000 });
});

test("parallel work reports a failure only once all that it started has ended", async () => {
  const ended: number[] = [];
  const work = async (n) => {
    if (n === 0) throw new Error("first");
    await new Promise(setImmediate);
    ended.push(n);
  };
  await expect(inParallel([0, 1, 2, 3], work, 2)).rejects.toThrow("first");
  expect(ended).toEqual([1]);
});
