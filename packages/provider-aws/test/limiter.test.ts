import { systemClock } from "@ironherd/core";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Limiter, Limiters } from "../src/aws/limiter.ts";
import { Transport } from "../src/aws/transport.ts";
import { list as listInstances } from "../src/machine/fleet.ts";

vi.mock("../src/aws/services.ts", async (original) => ({
  ...(await original()),
  // Each key's name begins with its account.
  openClient: async (_service, region, { accessKeyId }) => ({
    async send(action) {
      if (action === "DescribeInstances") described.push(`${accessKeyId[0]} ${region}`);
      if (action === "PutParameter") throw Object.assign(new Error("Rate exceeded"), { name: "ThrottlingException" });
      return { Account: accessKeyId[0] };
    },
    close() {},
  }),
}));

const described = vi.hoisted(() => []);
const { signal } = new AbortController();

beforeEach(() => void vi.useFakeTimers({ now: 0, toFake: ["setTimeout", "clearTimeout", "Date"] }));
afterEach(() => void vi.useRealTimers());

async function passingTimes(limiter, callers) {
  const times = Array.from({ length: callers }, () =>
    limiter.acquire(new AbortController().signal).then(() => Date.now()),
  );
  await vi.runAllTimersAsync();
  return Promise.all(times);
}

test("a burst passes at once, and the rest in order at the rate", async () => {
  expect(await passingTimes(new Limiter(systemClock, { perSecond: 10, burst: 2 }), 5)).toEqual([0, 0, 100, 200, 300]);
});

test("throttling pauses every caller, longer each time, and for a time that differs from manager to manager", async () => {
  const pauses = [];
  for (let manager = 0; manager < 10; manager++) {
    const limiter = new Limiter(systemClock, { perSecond: 1_000, burst: 100 });
    const pause = async () => {
      const from = Date.now();
      limiter.throttled();
      return (await passingTimes(limiter, 1))[0] - from;
    };
    pauses.push([await pause(), await pause(), await pause()]);
  }
  expect(pauses.filter(([first, , third]) => first < 250 || first > 502 || third < 1_000)).toEqual([]);
  expect(new Set(pauses.map(([first]) => first)).size).toBeGreaterThan(3);
});

test("a caller that gives up leaves the queue and no timer", async () => {
  const limiter = new Limiter(systemClock, { perSecond: 1, burst: 1 });
  const impatient = new AbortController();
  await limiter.acquire(signal);
  const acquire = limiter.acquire(impatient.signal);
  impatient.abort(new Error("stopped"));
  await expect(acquire).rejects.toThrow("stopped");
  expect(vi.getTimerCount()).toBe(0);
});

test("clusters with different keys to one account and region share one limit, and others have their own", async () => {
  const env = { IRONHERD_AWS_CALLS_PER_SECOND: "1", IRONHERD_AWS_CALL_BURST: "3" };
  const host = { env, clock: systemClock, once: (make) => (host.made ??= make(host)) };
  const objects = {
    get: async (_, { name }) => ({ data: { credentials: btoa(`aws_access_key_id=${name}\naws_secret_access_key=x`) } }),
  };
  const list = (name, region = "us-east-1") => {
    const infraCluster = { kind: "AWSCluster", metadata: {}, spec: { region, identityRef: { kind: "Secret", name } } };
    return listInstances({ host, objects, signal: new AbortController().signal, infraCluster }, { anyCluster: true });
  };
  const keys = Array.from({ length: 20 }, (_, index) => `1-key-${index}`);
  for (const key of [...keys, "2-key"]) await vi.advanceTimersByTimeAsync(2_000).then(() => list(key));

  described.length = 0;
  await vi.advanceTimersByTimeAsync(10_000);
  const all = Promise.all([...keys.map((key) => list(key)), list("2-key"), list("1-key-0", "eu-west-1")]);
  await vi.advanceTimersByTimeAsync(2_000);
  expect(described.toSorted()).toEqual(["1 eu-west-1", ...Array(5).fill("1 us-east-1"), "2 us-east-1"]);
  await vi.runAllTimersAsync();
  await all;
});

test("a throttled action is paused, and the account's other actions are not", async () => {
  const limiters = new Limiters(systemClock, { perSecond: 1_000, burst: 100 });
  const credentials = { accessKeyId: "1", secretAccessKey: "x" };
  const aws = new Transport({ region: "us-east-1", credentials, limiters, onFailure() {} }).callers(signal);
  const put = aws.ssm("PutParameter", {}).catch(({ reason }) => [reason, Date.now() > 1_000]);
  await vi.advanceTimersByTimeAsync(10);
  const read = aws.ec2("DescribeVpcs", {}).then(() => Date.now());
  await vi.runAllTimersAsync();
  expect([await read, await put]).toEqual([10, ["Throttled", true]]);
});
