import { expect, test, vi } from "vitest";
import { ExpiringCache, redact, TokenBucket } from "../../src/provider.ts";

const manualClock = () => ({
  time: 0,
  now() {
    return this.time;
  },
});

test.each([
  ["known secrets", "bad hunter2, hunter2", "bad [...], [...]"],
  ["echoed user data", "Invalid user_data: abc\ndef", "Invalid user_data"],
  ["long encoded runs", `got ${"QUJD".repeat(20)}.`, "got [...]."],
  ["URLs", 'cannot reach "http://10.0.0.2/token/a.iso"', 'cannot reach "<URL>"'],
  ["a URL that ends an encoded run", `${"A".repeat(77)}=https://host/token`, "[...]"],
  ["control characters", " a\u001b\n b ", "a b"],
])("redact hides %s", (_, text, expected) => {
  expect(redact(text, [undefined, "", "hunter2"])).toBe(expected);
});

test("redact hides a secret before it truncates", () => {
  expect(redact("is hunter2", ["hunter2"], 6)).toBe("is [..");
});

test("the cache shares a load until its maximum age", async () => {
  const clock = manualClock();
  const cache = new ExpiringCache(clock);
  const get = (key = "a") => cache.get(key, async () => clock.time, { maxAgeMs: 10 });
  const first = get();
  clock.time = 9;
  expect([await get(), await first, await get("b")]).toEqual([0, 0, 9]);
  clock.time = 10;
  expect(await get()).toBe(10);
});

test("a cached value can set its own lifetime, and can be evicted", async () => {
  const clock = manualClock();
  const cache = new ExpiringCache(clock);
  const get = () => cache.get("a", async () => ({ lifetimeMs: 5 }), { keepValueMs: ({ lifetimeMs }) => lifetimeMs });
  const first = await get();
  clock.time = 5;
  const second = await get();
  expect(second).not.toBe(first);
  cache.evict((value) => value === first);
  expect(await get()).toBe(second);
  cache.evict((value) => value === second);
  expect(await get()).not.toBe(second);
});

test.each([
  [{}, 2],
  [{ keepErrorMs: () => 5 }, 1],
])("a failure is cached only on request: %o", async (expiry, loads) => {
  const cache = new ExpiringCache(manualClock());
  const load = vi.fn(() => Promise.reject(new Error("refused")));
  await expect(cache.get("a", load, expiry)).rejects.toThrow("refused");
  await expect(cache.get("a", load, expiry)).rejects.toThrow("refused");
  expect(load).toHaveBeenCalledTimes(loads);
});

test("a token bucket refills up to its burst, and not while it is paused", () => {
  const clock = manualClock();
  const bucket = new TokenBucket(clock, { perSecond: 10, burst: 2 });
  clock.time = 5_000;
  expect([bucket.take(), bucket.take(), bucket.take(), bucket.waitMs]).toEqual([true, true, false, 100]);
  bucket.drain(500);
  clock.time = 5_400;
  expect([bucket.take(), bucket.paused, bucket.waitMs]).toEqual([false, true, 200]);
  clock.time = 5_600;
  expect([bucket.paused, bucket.take(), bucket.take()]).toEqual([false, true, false]);
});
