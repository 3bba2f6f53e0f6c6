// Batched launches on moto, with bootstrap data that differs for each machine and goes through Secrets Manager.

import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Cluster, conditionOf, findOrphans, Machine, move } from "@ironherd/core";
import { AWSMachine } from "@ironherd/provider-aws";
import { needs, startInstanceServices } from "@ironherd/tools";
import { expect, onTestFinished, test, vi } from "vitest";
import { newFleet, scratchFolder } from "../../../packages/core/test/support/fleet.ts";
import { added, sharedAccount, tagsOf } from "../../../packages/provider-aws/test/support/account.ts";
import { awsCluster, bootstrapDataBehind, instancesIn, providerIDOf } from "../support/aws.ts";

const dataOf = (name) => `#cloud-config\nruncmd: [join as ${name}]\n`;
const recordOf = (object) => JSON.parse(object?.metadata.annotations?.["ironherd.io/launch"] ?? "{}");

needs("moto")("a batch", () => {
  const open = sharedAccount();

  /** Holds the reads of the machines' bootstrap data until all have asked, so that they meet in one batch. */
  function gather(store, count, rounds) {
    const get = store.get.bind(store);
    const waiting = [];
    store.get = async (type, ref, options) => {
      const object = await get(type, ref, options);
      if (rounds === 0 || object?.kind !== "Secret" || !ref.name.startsWith("worker-")) return object;
      await new Promise((resolve) => {
        if (waiting.push(resolve) < count) return;
        rounds--;
        for (const release of waiting.splice(0)) release();
      });
      return object;
    };
  }

  async function machines(count, { machine = {}, labels = {}, rounds = 1, ...options } = {}) {
    const account = await open({ speed: 10, ...options, env: { IRONHERD_AWS_SETTLE_SECONDS: "20", ...options.env } });
    const network = await account.moto.createNetwork();
    const { cluster, infra, template, deployment } = awsCluster({
      name: "demo",
      network,
      machine: { cloudInit: undefined, ...machine },
    });
    const names = Array.from({ length: count }, (_, index) => `worker-${index}`);
    const ofMachine = deployment.spec.template.spec;
    const objects = names.flatMap((name) => [
      { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData: { value: dataOf(name) } },
      { ...template, kind: "AWSMachine", metadata: { name }, spec: template.spec.template.spec },
      {
        ...deployment,
        kind: "Machine",
        metadata: { name, labels },
        spec: {
          ...ofMachine,
          bootstrap: { dataSecretName: name },
          infrastructureRef: { ...ofMachine.infrastructureRef, kind: "AWSMachine", name },
        },
      },
    ]);
    const before = await account.moto.holdings();
    const instances = () => instancesIn(account.moto, network);
    return {
      ...account,
      instances,
      /** Declares the machines once the manager leads, since older ones are launched alone at first. */
      async begin(manager = account.manage()) {
        await expect.poll(() => manager.role).toBe("leading");
        gather(account.store, count, rounds);
        await account.apply(...objects, infra, cluster);
      },
      counts: () => account.sent("RunInstances").map((params) => Number(params.get("MaxCount"))),
      /** Each Machine has one instance, which has its tags and boots with its data, and there is no other. */
      async verify(expected = names, fleet = account) {
        const launched = await fleet.settled("provisioned");
        const found = (await instances()).map(async (instance) => {
          const launch = account.sent("RunInstances").find((one) => one.get("ClientToken") === instance.ClientToken);
          const data = await bootstrapDataBehind(account.moto, atob(launch.get("UserData")), instance.AmiLaunchIndex);
          return [tagsOf(instance).Name, providerIDOf(instance), data];
        });
        const wanted = launched.map(({ metadata: { name }, spec }) => [name, spec.providerID, dataOf(name)]);
        expect((await Promise.all(found)).sort()).toEqual(wanted.sort());
        expect(wanted.map(([name]) => name)).toEqual(expected.toSorted());
      },
      async verifyDeletion() {
        await account.destroy();
        expect(added(before, await account.moto.holdings())).toEqual({});
      },
    };
  }

  test("launches alike machines with one request, and each boots with its own data", async () => {
    const pool = await machines(4);
    await pool.begin();
    await pool.verify();
    expect([pool.counts(), pool.sent("CreateTags").length]).toEqual([[4], 4]);

    const services = await startInstanceServices(pool.moto);
    onTestFinished(services.stop);
    const hook = join(scratchFolder(), "hook");
    writeFileSync(hook, atob(pool.sent("RunInstances")[0].get("UserData")).replace(/^#cloud-boothook\s*/, ""), {
      mode: 0o700,
    });
    for (const instance of (await pool.instances()).slice(-2)) {
      const env = {
        PATH: process.env.PATH,
        INSTANCE_ID: instance.InstanceId,
        ...services.envOf(instance.AmiLaunchIndex),
      };
      const root = scratchFolder();
      await promisify(execFile)(hook, [root], { env });
      expect(readFileSync(join(root, "etc/cloud/cloud.cfg.d/99_ironherd.cfg"), "utf8")).toBe(
        dataOf(tagsOf(instance).Name),
      );
    }
    await pool.verifyDeletion();
  });

  test.for([
    ["differing user data", { machine: { cloudInit: { insecureSkipSecretsManager: true } } }],
    ["a control plane", { labels: { "cluster.x-k8s.io/control-plane": "" } }],
    ["tags in the metadata service", { machine: { instanceMetadataOptions: { instanceMetadataTags: "enabled" } } }],
    ["a batch size of 1", { env: { IRONHERD_AWS_BATCH_SIZE: "1" } }],
  ])("is not made for %s", async ([, options]) => {
    const pool = await machines(2, options);
    await pool.begin();
    await pool.verify();
    expect(pool.counts()).toEqual([1, 1]);
  });

  test("keeps within EC2's limits, which ten single launches would exceed", async () => {
    const env = { IRONHERD_AWS_LAUNCHES_PER_SECOND: "", IRONHERD_AWS_LAUNCH_BURST: "" };
    const pool = await machines(10, { env, speed: 1, rateLimits: true });
    await pool.begin();
    await pool.verify();
    expect([pool.counts().length <= 5, pool.aws.throttled]).toEqual([true, []]);
  });

  test("takes what capacity there is, and launches the rest under another token", async () => {
    const pool = await machines(4);
    const replenish = pool.aws.exhaust("t3.large", 2);
    await pool.begin();
    const reasons = async () => (await pool.list(AWSMachine)).map((one) => conditionOf(one, "Ready")?.reason).sort();
    await expect.poll(reasons).toEqual(["InstanceRunning", "InstanceRunning", "NoCapacity", "NoCapacity"]);
    replenish();
    await pool.verify();
    await pool.verifyDeletion();
  });

  test("whose reply is lost is repeated with its token, also while its instances stay hidden beyond the settling time", async () => {
    const pool = await machines(3, { rounds: 2, env: { IRONHERD_AWS_SETTLE_SECONDS: "0.1" } });
    const reveal = pool.aws.hideNewInstances();
    pool.aws.loseNextReply("RunInstances");
    await pool.begin();
    await expect.poll(async () => (await pool.list(AWSMachine)).filter(({ spec }) => spec.providerID)).toHaveLength(3);
    reveal();
    await pool.verify();
    const [first, second, ...rest] = pool.sent("RunInstances").map(String);
    expect([second, rest]).toEqual([first, []]);
  });

  test("that an account's policy refuses is followed by single launches", async () => {
    const pool = await machines(2);
    pool.aws.fail("RunInstances", { code: "UnauthorizedOperation", status: 403, times: 1 });
    await pool.begin();
    await pool.verify();
    expect(pool.counts()).toEqual([2, 1, 1]);
  });

  /** Three machines whose manager has died with its request held before or after it reached EC2. */
  async function interrupted(when, options = {}) {
    const pool = await machines(3, options);
    const held = pool.aws.holdNext("RunInstances", when);
    const manager = pool.mortalManager();
    await pool.begin(manager);
    await held.reached;
    await manager.kill();
    if (when === "after") held.release();
    expect(pool.counts()).toEqual([3]);
    return { ...pool, arrive: held.release };
  }

  test.for(["before", "after"])("leaks nothing when a member is deleted %s the request takes effect", async (when) => {
    const pool = await interrupted(when);
    await pool.delete(Machine, "worker-1");
    await pool.delete(AWSMachine, "worker-1");
    pool.manage();
    await expect.poll(() => pool.get(Machine, "worker-1")).toBeUndefined();
    await pool.verify(["worker-0", "worker-2"]);
    expect(pool.counts().filter((count) => count === 3)).toHaveLength(1);
    await pool.verifyDeletion();
  });

  test("that takes effect after its slots were given up has its instances terminated", async () => {
    const pool = await interrupted("before", { speed: 30 });
    await pool.annotate(AWSMachine, "worker-1", { "cluster.x-k8s.io/paused": "" });
    pool.manage();
    await expect.poll(pool.instances).toHaveLength(2);
    await pool.annotate(AWSMachine, "worker-1", { "cluster.x-k8s.io/paused": null });
    await pool.verify();
    pool.arrive();
    const terminated = () =>
      pool
        .sent("TerminateInstances")
        .flatMap((params) => [...params.keys()].filter((key) => key.startsWith("InstanceId")));
    await expect.poll(terminated).toHaveLength(3);
    await pool.verify();
  });

  test("is found again by members whose annotations were stripped while no manager ran", async () => {
    const pool = await interrupted("after");
    for (const { metadata } of await pool.list(AWSMachine))
      await pool.patch(AWSMachine, metadata.name, { metadata: { annotations: null, finalizers: null } });
    pool.manage();
    await pool.verify();
    expect(pool.counts()).toEqual([3]);
  });

  test("is no orphan while its members exist, and one once a member is removed by force", async () => {
    const pool = await interrupted("after");
    const known = (await pool.instances()).map(providerIDOf);
    const reported = async () => (await findOrphans(pool)).orphans.filter(({ name }) => known.includes(name));
    expect(await reported()).toEqual([]);
    await pool.patch(AWSMachine, "worker-2", { metadata: { finalizers: null } });
    await pool.delete(AWSMachine, "worker-2");
    expect(await reported()).toHaveLength(1);
  });

  test("that is in doubt moves with its paused cluster, and the target finds its instances", async () => {
    const pool = await interrupted("after");
    await pool.patch(Cluster, "demo", { spec: { paused: true } });
    const target = await newFleet({ providers: pool.registry.providers, clock: pool.clock });
    await move({ ...pool, source: pool.store, target: target.store, namespace: "default" });
    await target.patch(Cluster, "demo", { spec: { paused: false } });
    await pool.verify(undefined, target);
    expect(pool.counts()).toEqual([3]);
  });

  /** Each write of a batch of three, in the store and in AWS, with the number of times that it is made. */
  const WRITES = {
    "a member's record": [3, (object, part) => recordOf(object).batch && !part && !object.spec.providerID],
    "the copy of the members": [1, (object, part) => recordOf(object).batch && part && !object.spec.providerID],
    CreateSecret: [3],
    RunInstances: [1],
    "a provider ID": [3, (object, part) => recordOf(object).batch && !part && object.spec.providerID],
    CreateTags: [3],
    "a ready status": [3, (object) => object?.kind === "AWSMachine" && conditionOf(object, "Ready")?.status === "True"],
  };
  const points = Object.entries(WRITES).flatMap(([write, [times, isIt]]) =>
    Array.from({ length: times }, (_, index) => [write, index + 1, isIt]),
  );

  test.for(points)("survives a kill after %s, number %i", async ([write, nth, isIt]) => {
    const pool = await machines(3, { env: { IRONHERD_AWS_SETTLE_SECONDS: "5" } });
    const isFatal = vi.fn(() => isFatal.mock.calls.length === nth);
    const held = pool.aws.holdNext((action) => action === write && isFatal(), "after");
    let killed: Promise<void> | undefined;
    const manager = pool.mortalManager(async (object, part) => {
      if (isIt?.(object, part) && isFatal()) killed = manager.kill();
    });
    void held.reached.then(() => (killed = manager.kill()));
    await pool.begin(manager);
    await expect.poll(() => killed !== undefined).toBe(true);
    await killed;
    held.release();
    pool.manage();
    await pool.verify();
    expect(pool.sent("TerminateInstances")).toEqual([]);
    await pool.verifyDeletion();
  });
});
