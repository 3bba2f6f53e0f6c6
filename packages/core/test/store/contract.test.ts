// One suite for both homes. Where they differ, the API server is right.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ConfigMap, installCrds, listAll, MachineSet, Namespace, openStore, Registry, Secret } from "@ironherd/core";
import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { systemClock } from "../../src/runtime/clock.ts";
import { acquireLeadership } from "../../src/runtime/leader-election.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { namesOf, pool } from "../support/fleet.ts";

function contract(start) {
  let home, store, namespace;
  let serial = 0;
  beforeAll(async () => {
    home = await start();
    store = await openStore(home.address);
  });
  afterAll(async () => {
    await store?.close();
    await home?.stop();
  });
  beforeEach(async () => {
    namespace = `test-${++serial}`;
    await store.create(Namespace, { metadata: { name: namespace } });
  });

  const at = (name) => ({ namespace, name });
  const draft = (name, metadata = {}) => ({ metadata: { ...at(name), ...metadata }, spec: pool(1).spec });
  const create = (...args) => store.create(MachineSet, draft(...args));
  const failure = (reason) => ({ reason, name: "StoreError" });

  test("returns what was created, with the fields that a store adds and without a status", async () => {
    const created = await store.create(MachineSet, { ...draft("a"), status: { replicas: 9 } });
    expect(created).toEqual({
      apiVersion: "cluster.x-k8s.io/v1beta2",
      kind: "MachineSet",
      metadata: {
        ...at("a"),
        uid: expect.any(String),
        resourceVersion: expect.stringMatching(/^\d+$/),
        generation: 1,
        creationTimestamp: expect.stringMatching(/:\d\dZ$/),
      },
      spec: JSON.parse(JSON.stringify(pool(1).spec)),
    });
    expect(await store.get(MachineSet, at("a"))).toEqual(created);
    expect(await store.get(MachineSet, at("b"))).toBeUndefined();
  });

  test("refuses a name that is taken or malformed, a bad label and a missing namespace", async () => {
    await create("a");
    await expect(create("a")).rejects.toMatchObject(failure("AlreadyExists"));
    await expect(create("Not_A_Name")).rejects.toMatchObject(failure("Invalid"));
    await expect(create("b", { labels: { a: "not a value" } })).rejects.toMatchObject(failure("Invalid"));
    await expect(create("b", { namespace: "missing" })).rejects.toMatchObject(failure("NotFound"));
  });

  test("merges a patch, keeps unknown fields, and counts only changes to the spec as generations", async () => {
    await create("a", { labels: { kept: "1", dropped: "1" } });
    const labelled = await store.patch(MachineSet, at("a"), { metadata: { labels: { dropped: null, added: "1" } } });
    expect(labelled.metadata).toMatchObject({ generation: 1 });
    expect(labelled.metadata.labels).toEqual({ kept: "1", added: "1" });
    const scaled = await store.patch(MachineSet, at("a"), { spec: { replicas: 2, overlay: { field: [1] } } });
    expect(scaled).toMatchObject({
      metadata: { generation: 2 },
      spec: { replicas: 2, clusterName: "demo", overlay: { field: [1] } },
    });
    expect(await store.patch(MachineSet, at("a"), { spec: { replicas: 2 } })).toEqual(scaled);
    await expect(store.patch(MachineSet, at("b"), {})).rejects.toMatchObject(failure("NotFound"));
  });

  test("keeps the status and the rest apart", async () => {
    await create("a");
    const patch = { spec: { replicas: 5 }, status: { replicas: 7 } };
    expect(await store.patch(MachineSet, at("a"), patch, { subresource: "status" })).toMatchObject({
      metadata: { generation: 1 },
      spec: { replicas: 1 },
      status: { replicas: 7 },
    });
    expect(await store.patch(MachineSet, at("a"), { ...patch, status: { replicas: 8 } })).toMatchObject({
      spec: { replicas: 5 },
      status: { replicas: 7 },
    });
  });

  test("lets exactly one of several writers of one version win", async () => {
    const { metadata } = await create("a");
    const write = (replicas) =>
      store.patch(MachineSet, at("a"), { metadata: { resourceVersion: metadata.resourceVersion }, spec: { replicas } });
    const results = await Promise.allSettled([2, 3, 4, 5].map(write));
    expect(results.map((result) => result.reason?.reason ?? "won").sort()).toEqual([
      "Conflict",
      "Conflict",
      "Conflict",
      "won",
    ]);
    await expect(
      store.delete(MachineSet, at("a"), { resourceVersion: metadata.resourceVersion }),
    ).rejects.toMatchObject(failure("Conflict"));
    await expect(store.delete(MachineSet, at("a"), { uid: "another" })).rejects.toMatchObject(failure("Conflict"));
  });

  test("holds a deleted object until its last finalizer goes, and takes no new one", async () => {
    await create("a", { finalizers: ["example.com/hold"] });
    expect((await store.delete(MachineSet, at("a"))).metadata).toMatchObject({
      deletionTimestamp: expect.any(String),
      generation: 2,
    });
    const finalizers = ["example.com/hold", "example.com/more"];
    await expect(store.patch(MachineSet, at("a"), { metadata: { finalizers } })).rejects.toMatchObject(
      failure("Invalid"),
    );
    await store.patch(MachineSet, at("a"), { metadata: { finalizers: [] } });
    expect(await store.get(MachineSet, at("a"))).toBeUndefined();

    await create("b");
    expect(await store.delete(MachineSet, at("b"))).toBeUndefined();
    expect(await store.delete(MachineSet, at("b"))).toBeUndefined();
  });

  test("collects a dependant with its last owner, and not before", async () => {
    const add = (name, ...owners) =>
      store.create(ConfigMap, {
        metadata: {
          ...at(name),
          ownerReferences: owners.map(({ metadata: { name, uid } }) => ({
            apiVersion: "v1",
            kind: "ConfigMap",
            name,
            uid,
          })),
        },
      });
    const [first, second] = [await add("first"), await add("second")];
    await add("grandchild", await add("child", first));
    await add("shared", first, second);
    await store.delete(ConfigMap, at("first"));
    const owners = async () =>
      (await store.list(ConfigMap, { namespace })).items.map(({ metadata }) => [
        metadata.name,
        metadata.ownerReferences?.map(({ name }) => name),
      ]);
    await expect.poll(owners).toEqual([
      ["second", undefined],
      ["shared", ["second"]],
    ]);
  });

  test("keeps nothing from a dry run", async () => {
    expect((await store.create(MachineSet, draft("a"), { dryRun: true })).spec.replicas).toBe(1);
    const real = await create("a");
    expect((await store.patch(MachineSet, at("a"), { spec: { replicas: 2 } }, { dryRun: true })).spec.replicas).toBe(2);
    expect(await store.get(MachineSet, at("a"))).toEqual(real);
  });

  test("folds a Secret's stringData into its data", async () => {
    const secret = await store.create(Secret, { metadata: at("a"), data: { a: "eA==" }, stringData: { b: "ü" } });
    expect(secret).toMatchObject({ type: "Opaque", data: { a: "eA==", b: "w7w=" } });
    expect(secret).not.toHaveProperty("stringData");
  });

  test("lists in pages, by namespace, name and labels", async () => {
    for (const name of ["e", "a", "d", "b", "c"]) await create(name, { labels: name < "c" ? { early: name } : {} });
    const first = await store.list(MachineSet, { namespace, limit: 3 });
    const second = await store.list(MachineSet, { namespace, limit: 3, continue: first.continue });
    expect([namesOf(first.items), namesOf(second.items), second.continue]).toEqual([
      ["a", "b", "c"],
      ["d", "e"],
      undefined,
    ]);
    expect(second.resourceVersion).toBe(first.resourceVersion);

    const names = async (options) =>
      namesOf((await listAll(store, MachineSet, { namespace, ...options })).items).join("");
    const where = (operator, values) => ({ selector: { matchExpressions: [{ key: "early", operator, values }] } });
    expect(await names({ name: "d" })).toBe("d");
    expect(await names({ selector: { matchLabels: { early: "b" } } })).toBe("b");
    expect(
      await Promise.all([where("In", ["a"]), where("NotIn", ["a"]), where("Exists"), where("DoesNotExist")].map(names)),
    ).toEqual(["a", "bcde", "ab", "cde"]);
  });

  test("tells a watch of every change after a list, in order, also those of another client", async () => {
    await create("before");
    const { resourceVersion } = await store.list(MachineSet, { namespace });
    await create("a");
    const other = await openStore(home.address);
    const seen = [];
    for await (const { type, object } of store.watch(MachineSet, { namespace, resourceVersion })) {
      if (type !== "bookmark") seen.push([type, object.metadata.name, object.spec.replicas]);
      if (type === "deleted") break;
      if (type === "applied" && seen.length === 1) {
        await other.create(MachineSet, draft("elsewhere", { namespace: "default" }));
        await other.patch(MachineSet, at("a"), { spec: { replicas: 2 } });
        await other.delete(MachineSet, at("a"));
      }
    }
    await other.close();
    expect(seen).toEqual([
      ["applied", "a", 1],
      ["applied", "a", 2],
      ["deleted", "a", 2],
    ]);
  });

  test("ends a waiting watch when its signal is aborted", async () => {
    const { resourceVersion } = await store.list(MachineSet, { namespace });
    const controller = new AbortController();
    const watching = async () => {
      for await (const { type } of store.watch(MachineSet, { namespace, resourceVersion, signal: controller.signal })) {
        if (type === "applied") controller.abort(new Error("enough"));
      }
    };
    await create("a");
    await expect(watching()).rejects.toThrow("enough");
  });

  test("says how it serves a kind", async () => {
    await create("a");
    const { group, version, kind, plural } = MachineSet;
    expect(await store.discover({ group, kind })).toEqual({
      group,
      version,
      kind,
      plural,
      namespaced: true,
      hasStatus: true,
    });
    expect(await store.discover({ group, kind, version: "v1" })).toBeUndefined();
    expect(await store.discover({ group: "example.com", kind })).toBeUndefined();
  });

  test("has one leader at a time, and hands over on release", async () => {
    let waits = 0;
    const campaign = (onWaiting?) =>
      acquireLeadership({
        store,
        clock: systemClock,
        log: silentLogger,
        signal: new AbortController().signal,
        leaseSeconds: 600,
        onWaiting,
      });
    const first = await campaign();
    let second;
    const waiting = campaign(() => waits++).then((leadership) => (second = leadership));
    await expect.poll(() => waits).toBeGreaterThan(1);
    expect(second).toBeUndefined();
    await first.release();
    expect((await waiting).lost.aborted).toBe(false);
    await second.release();
  });
}

describe("the embedded store", () => {
  contract(() => {
    const directory = mkdtempSync(join(tmpdir(), "ironherd-store-"));
    return { address: { home: "embedded", directory }, stop: () => rmSync(directory, { recursive: true }) };
  });
});

needs("kubernetes")("the Kubernetes store", () =>
  contract(async () => {
    const lab = await startKubernetes({ garbageCollector: true });
    const address = { home: "kubernetes", kubeconfigs: [lab.kubeconfig] };
    const store = await openStore(address);
    await installCrds(store, new Registry());
    await store.close();
    return { address, stop: lab.stop };
  }),
);
