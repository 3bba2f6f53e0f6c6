// What a real API server does only on a bad day, from a stand-in.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { ConfigMap, openStore } from "@ironherd/core";
import { expect, onTestFinished, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { scratchFolder } from "../support/fleet.ts";

const REF = { namespace: "default", name: "a" };
const FOUND = JSON.stringify({ metadata: REF });

async function storeBehind(answer) {
  const requests = [];
  const server = createServer((request, response) => answer(response, request, requests.push(request))).listen(
    0,
    "127.0.0.1",
  );
  await once(server, "listening");
  const file = join(scratchFolder(), "kubeconfig");
  const clusters = [
    { name: "c", cluster: { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true } },
  ];
  const contexts = [{ name: "c", context: { cluster: "c", user: "u" } }];
  const setToken = (token) =>
    writeFileSync(
      file,
      JSON.stringify({ "current-context": "c", clusters, contexts, users: [{ name: "u", user: { token } }] }),
    );
  setToken("old");
  const store = await openStore({ home: "kubernetes", kubeconfigs: [file] });
  onTestFinished(async () => {
    await store.close();
    server.close();
  });
  return { store, requests, setToken };
}

const busy = (response) => response.writeHead(429, { "retry-after": "0" }).end("{}");

test("a busy server is asked again, but not for ever, and not about an eviction", async () => {
  const { store, requests } = await storeBehind((response, _, count) =>
    count === 3 ? response.end(FOUND) : busy(response),
  );
  expect(await store.create(ConfigMap, { metadata: REF })).toEqual({ metadata: REF });
  await expect(store.get(ConfigMap, REF)).rejects.toMatchObject({ reason: "Throttled" });
  expect(requests).toHaveLength(3 + 6);
  await expect(store.evict(REF)).rejects.toMatchObject({ reason: "Throttled" });
  expect(requests).toHaveLength(3 + 6 + 1);
});

test.for([
  ["a dropped connection", (response) => response.destroy()],
  ["a proxy's error page", (response) => response.writeHead(502).end("<html>")],
  ["half a reply", (response) => response.end(FOUND.slice(0, 9))],
])("after %s a write's fate is unknown, and it is not sent again", async ([, answer]) => {
  const { store, requests } = await storeBehind(answer);
  await expect(store.create(ConfigMap, { metadata: REF })).rejects.toMatchObject({ reason: "Unavailable" });
  expect(requests).toHaveLength(1);
});

test.for([
  ["answers with a timeout", (response) => response.writeHead(504).end("{}")],
  ["does not answer", (_, giveUp) => giveUp.abort(new Error("no answer"))],
])("once an API server behind a balancer %s, no connection to it is used again", async ([, fail]) => {
  const [pinned, held, giveUp] = [new Set(), [], new AbortController()];
  const { store } = await storeBehind((response, { socket }) => {
    if (pinned.has(socket)) return fail(response, giveUp);
    if (pinned.size === 3) return response.end(FOUND);
    // Its last good answers are given together, so that each has a connection of its own.
    pinned.add(socket);
    if (held.push(response) === 3) for (const one of held) one.end(FOUND);
  });
  const askAll = () => Promise.all([ConfigMap, ConfigMap, Lease].map((type) => store.get(type, REF)));
  await askAll();
  // A connection is free again a moment after its reply.
  await new Promise(setImmediate);
  await expect(store.get(ConfigMap, REF, { signal: giveUp.signal })).rejects.toThrow(/504|no answer/);
  expect(await askAll()).toHaveLength(3);
});

test("a token that was replaced in the kubeconfig is used after the old one is refused", async () => {
  const { store, setToken } = await storeBehind((response, { headers }) =>
    headers.authorization === "Bearer new" ? response.end(FOUND) : response.writeHead(401).end("{}"),
  );
  await expect(store.get(ConfigMap, REF)).rejects.toMatchObject({ reason: "Unauthorized" });
  setToken("new");
  expect(await store.get(ConfigMap, REF)).toEqual({ metadata: REF });
});

test("a watch that the server calls too old fails as expired, after the events before it", async () => {
  const events = [
    { type: "ADDED", object: { metadata: { ...REF, labels: { é: "" } } } },
    { type: "ERROR", object: { code: 410, message: "too old" } },
  ];
  const bytes = Buffer.from(events.map((event) => `${JSON.stringify(event)}\n`).join(""));
  const middleOfALetter = bytes.indexOf("é") + 1;
  const { store } = await storeBehind((response) =>
    response.write(bytes.subarray(0, middleOfALetter), () => response.end(bytes.subarray(middleOfALetter))),
  );
  const watch = store.watch(ConfigMap, { resourceVersion: "1" });
  expect((await watch.next()).value).toEqual({ type: "applied", object: events[0].object });
  await expect(watch.next()).rejects.toMatchObject({ reason: "Expired" });
});

test("a watch whose event has no end is given up, and a reply that is not JSON is not quoted", async () => {
  const { store } = await storeBehind((response, { url }) =>
    response.end(url.includes("watch") ? Buffer.alloc(65 * 2 ** 20, " ") : "canary"),
  );
  await expect(store.watch(ConfigMap, { resourceVersion: "1" }).next()).rejects.toThrow("more than 64 MiB");
  await expect(store.get(ConfigMap, REF)).rejects.toThrow(/: its reply is not JSON$/);
});

test("a lease is renewed while every connection waits for an answer", async () => {
  const { store } = await storeBehind((response, { url }) => url.includes("/leases/") && response.end(FOUND));
  let answered = 0;
  for (let count = 0; count < 40; count++) void store.get(ConfigMap, REF).catch(() => answered++);
  expect([await store.get(Lease, REF), await store.patch(Lease, REF, {})]).toEqual([
    { metadata: REF },
    { metadata: REF },
  ]);
  expect(answered).toBe(0);
});
