import { Machine, openEmbeddedStore, Secret, StoreError } from "@ironherd/core";
import { ManualClock } from "@ironherd/core/testing";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { byCluster } from "../../src/reconciler/indexes.ts";
import { Cache } from "../../src/runtime/cache.ts";
import { Client } from "../../src/runtime/client.ts";
import { follow, SILENCE_MS } from "../../src/runtime/follow.ts";
import { Indexer } from "../../src/runtime/indexer.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { Subscriber } from "../../src/runtime/topics.ts";
import { intercepted, namesOf } from "../support/fleet.ts";

const at = (name) => ({ namespace: "default", name });
const draft = (name, clusterName = "demo") => ({ metadata: at(name), spec: { clusterName } });

/** A watch that is open and says nothing. */
const silent = (_, _type, { signal }) => ({
  [Symbol.asyncIterator]: () => ({
    next: () => new Promise((_resolve, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
  }),
});

describe("following a kind", () => {
  async function following(replacements) {
    const clock = new ManualClock(0);
    const real = await openEmbeddedStore();
    const controller = new AbortController();
    const events = [];
    onTestFinished(() => (controller.abort(), real.close()));
    const start = async () => {
      for await (const event of follow(
        { store: intercepted(real, replacements), clock, type: Machine, scope: {} },
        controller.signal,
      ))
        events.push(event);
    };
    return { clock, real, events, start: () => void start() };
  }

  test("hands over a list of many pages as one", async () => {
    const { real, events, start } = await following({
      list: (list, type, options) => list(type, { ...options, limit: 2 }),
    });
    for (const name of "abcde") await real.create(Machine, draft(name));
    start();
    await expect.poll(() => events.map(({ items }) => items && namesOf(items).join(""))).toEqual(["abcde"]);
  });

  test("resumes from a bookmark, and lists again only when the version has expired", async () => {
    const script = [
      [{ type: "bookmark", resourceVersion: "77" }],
      new StoreError("Unavailable", "reset"),
      new StoreError("Expired", "410"),
    ];
    const calls = [];
    const { clock, events, start } = await following({
      list: (list, ...args) => (calls.push("list"), list(...args)),
      async *watch(_, type, options) {
        calls.push(options.resourceVersion);
        const step = script.shift() ?? silent(_, type, options);
        if (step instanceof Error) throw step;
        yield* step;
      },
    });
    start();
    await clock.advance(5_000);
    expect(calls).toEqual(["list", "1", "77", "77", "list", "1"]);
    expect(events.map(({ type }) => type)).toEqual(["replaced", "bookmark", "failed", "replaced"]);
  });

  test("gives up on a stream that stays silent beyond the server's timeout", async () => {
    let watches = 0;
    const { clock, start } = await following({ watch: (...args) => (watches++, silent(...args)) });
    start();
    await clock.advance(SILENCE_MS - 1);
    expect(watches).toBe(1);
    await clock.advance(1);
    expect(watches).toBe(2);
  });

  test("backs off while the store is down", async () => {
    const { clock, events, start } = await following({
      list: () => Promise.reject(new StoreError("Unavailable", "down")),
    });
    start();
    await clock.advance(300_000);
    expect(events.length).toBeGreaterThan(10);
    expect(events.length).toBeLessThan(25);
  });
});

describe("the cache", () => {
  async function cached(replacements = {}) {
    const clock = new ManualClock(0);
    const real = await openEmbeddedStore();
    const cache = new Cache({ store: intercepted(real, replacements), clock, log: silentLogger });
    onTestFinished(() => (cache.stop(), real.close()));
    const objects = new Client(cache);
    const members = async () => namesOf(await objects.select(Machine, byCluster, at("demo")));
    await members();
    return { clock, real, cache, objects, members };
  }

  test("reads its own writes while the watch says nothing", async () => {
    const { objects, members } = await cached({ watch: silent });
    const [a, b] = [await objects.create(Machine, draft("a")), await objects.create(Machine, draft("b"))];
    expect(await members()).toEqual(["a", "b"]);
    await objects.patch(Machine, a, { spec: { clusterName: "other" } });
    await objects.delete(Machine, b);
    expect(await members()).toEqual([]);
  });

  test("lists again before it answers, after a write whose reply was lost", async () => {
    const { objects, members } = await cached({
      watch: silent,
      create: (create, ...args) => create(...args).then(() => Promise.reject(new StoreError("Unavailable", "lost"))),
    });
    await expect(objects.create(Machine, draft("a"))).rejects.toThrow("lost");
    expect(await members()).toEqual(["a"]);
  });

  test("refuses a write that was decided on an old version, and has the new one for the retry", async () => {
    const { real, objects } = await cached({ watch: silent });
    const stale = await objects.create(Machine, draft("a"));
    await real.patch(Machine, at("a"), { spec: { version: "v2" } });
    await expect(objects.delete(Machine, stale)).rejects.toMatchObject({ reason: "Conflict" });
    expect((await objects.get(Machine, at("a"))).spec.version).toBe("v2");
  });

  test("wakes a reader for what it read, and for nothing else", async () => {
    const { cache, objects } = await cached({ watch: silent });
    let a = await objects.create(Machine, draft("a"));
    const woken = [];
    const reader = (name) => new Client(cache, undefined, new Subscriber(() => woken.push(name)));
    await reader("whole").get(Machine, at("a"));
    await reader("part").view(Machine, at("a"), ({ spec }) => spec.version);
    await reader("absent").get(Machine, at("b"));
    await reader("index").select(Machine, byCluster, at("other"));

    a = await objects.patch(Machine, a, { metadata: { labels: { x: "y" } } });
    expect(woken.splice(0)).toEqual(["whole"]);
    await objects.patch(Machine, a, { spec: { version: "v2" } });
    expect(woken.splice(0)).toEqual(["whole", "part"]);
    await objects.create(Machine, draft("b", "other"));
    expect(woken.sort()).toEqual(["absent", "index"]);
  });

  test("watches a Secret by its name alone, and only while someone reads it", async () => {
    const open = new Set();
    const watch = (_, type, options) => {
      if (type === Secret) open.add(options.name);
      options.signal.addEventListener("abort", () => open.delete(options.name));
      return silent(_, type, options);
    };
    const { clock, cache } = await cached({ watch });
    const subscriber = new Subscriber(() => {});
    await new Client(cache, undefined, subscriber).get(Secret, at("kubeconfig"));
    await clock.advance(600_000);
    expect([...open]).toEqual(["kubeconfig"]);
    subscriber.clear();
    await clock.advance(600_000);
    expect([...open]).toEqual([]);
  });
});

test("a mirror never goes back behind its own writes, and ends as the store does, however replies, events and lists interleave", () => {
  const step = fc.record({
    act: fc.constantFrom("write", "delete", "reply", "event", "list", "listed"),
    name: fc.constantFrom("a", "b"),
    own: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
      const indexer = new Indexer();
      const truth = new Map();
      const floor = { a: 0, b: 0 };
      const dead = new Set();
      let [revision, events, replies, listing] = [1, [], [], undefined];
      const deliver = ({ deleted, object }) => (deleted ? indexer.deleted(object) : indexer.applied(object));
      const acts = {
        write(name, own) {
          const object = {
            metadata: {
              name,
              uid: truth.get(name)?.metadata.uid ?? `uid-${revision}`,
              resourceVersion: String(++revision),
            },
          };
          truth.set(name, object);
          events.push({ object });
          if (own)
            replies.push(
              () => (
                indexer.learn(object),
                (floor[name] = Math.max(floor[name], Number(object.metadata.resourceVersion)))
              ),
            );
        },
        delete(name, own) {
          const object = truth.get(name);
          if (!truth.delete(name)) return;
          events.push({
            deleted: true,
            object: { metadata: { ...object.metadata, resourceVersion: String(++revision) } },
          });
          // A controller deletes only what it has read.
          if (own && indexer.get({ name }) === object)
            replies.push(() => (indexer.evict(object), dead.add(object.metadata.uid)));
        },
        reply: () => replies.shift()?.(),
        event: () => !listing && events.length > 0 && deliver(events.shift()),
        list: () => ((listing = [[...truth.values()], String(revision)]), (events = [])),
        listed: () => listing && (indexer.replace(...listing), (listing = undefined)),
      };
      for (const { act, name, own } of steps) {
        acts[act](name, own);
        for (const key of ["a", "b"]) {
          const { uid, resourceVersion = Infinity } = indexer.get({ name: key })?.metadata ?? {};
          expect(Number(resourceVersion)).toBeGreaterThanOrEqual(floor[key]);
          expect(dead.has(uid)).toBe(false);
        }
      }
      acts.listed();
      events.forEach(deliver);
      for (const reply of replies) reply();
      expect(["a", "b"].map((name) => indexer.get({ name }))).toEqual(["a", "b"].map((name) => truth.get(name)));
    }),
    { seed: 1, numRuns: 2_000 },
  );
});
