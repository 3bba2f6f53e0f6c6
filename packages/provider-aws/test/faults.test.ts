// A managed cluster's whole life, with a manager that dies and an AWS that misbehaves.

import { randomUUID } from "node:crypto";
import { Cluster } from "@ironherd/core";
import { AWSCluster } from "@ironherd/provider-aws";
import { needs } from "@ironherd/tools";
import { expect, test, vi } from "vitest";
import { isWrite } from "../../../tools/test/support/aws.ts";
import { added, managedCluster, sharedAccount, zones } from "./support/account.ts";

/** A minute of real time, so that no stale listing outlasts it on a busy machine. */
const LONG_SETTLING = { speed: 20, env: { IRONHERD_AWS_SETTLE_SECONDS: "1200" } };
const PATIENCE = { timeout: 400_000 };

/** A bucket of a new name each time, as moto keeps a deleted bucket's tags. */
const everything = () => ({ bastion: { enabled: true }, s3Bucket: { name: randomUUID() }, ...zones(1, { ipv6: {} }) });

const ONE_OF_EACH = {
  Vpcs: 1,
  Subnets: 2,
  RouteTables: 3,
  SecurityGroups: 6,
  InternetGateways: 1,
  EgressOnlyInternetGateways: 1,
  NatGateways: 1,
  Addresses: 1,
  LoadBalancers: 1,
  TargetGroups: 1,
  Buckets: 1,
  Instances: 3,
  Volumes: 3,
  Secrets: 2,
};

const MAKES =
  /^(Create(Vpc|Subnet|RouteTable|SecurityGroup|\w+Gateway|LoadBalancer|TargetGroup|Bucket)|AllocateAddress)$/;

/** True for every nth action that it is asked about. */
function every(nth, first = nth, counts = (_action) => true) {
  let seen = nth - first;
  return (action) => counts(action) && ++seen % nth === 0;
}

/** True the first time that it is asked about each action. */
function onceEach(counts) {
  const struck = new Set();
  return (action) => counts(action) && !struck.has(action) && Boolean(struck.add(action));
}

needs("moto")("a managed cluster", () => {
  const open = sharedAccount();

  async function lifeOf(account) {
    const before = await account.moto.holdings();
    await account.declare(managedCluster(everything()));
    await account.built(2, undefined, PATIENCE);
    expect(added(before, await account.moto.holdings())).toEqual(ONE_OF_EACH);
    // Twins would be mended too, and there must never have been one.
    expect(account.writes().filter((action) => /^(Delete|Release|Terminate)/.test(action))).toEqual([]);
    vi.stubEnv("IRONHERD_AWS_SETTLE_SECONDS", "1");
    await account.destroy(undefined, PATIENCE);
    expect(await account.moto.holdings()).toEqual(before);
  }

  const stride = process.env.IRONHERD_FULL ? 1 : 6;
  const first = 1 + Math.floor(Math.random() * stride);

  test(`is built once and deleted whole when its manager is killed after write ${first}, and every ${stride} after`, async () => {
    const account = await open(LONG_SETTLING);
    account.aws.lagListings(1);
    // A launch stores its data anew each time, so it could never get past a kill after each repetition.
    const isNew = onceEach(() => true);
    const latestCall = () => String(account.aws.calls.at(-1).params);
    const isFatal = every(stride, first, (action) => isWrite(action) && isNew(action + latestCall()));
    let finish;
    const over = new Promise((resolve) => (finish = resolve));
    let kills = 0;
    const killing = (async () => {
      for (;;) {
        const held = account.aws.holdNext(isFatal, "after");
        const manager = account.mortalManager();
        const ended = await Promise.race([held.reached, over]);
        await manager.kill();
        held.release();
        if (ended) return;
        kills++;
      }
    })();
    await lifeOf(account).finally(() => (finish(true), killing));
    expect(kills).toBeGreaterThan(60 / stride - 1);
  }, 900_000);

  test("is built once and deleted whole through throttling, stale reads, lost replies and dependency errors", async () => {
    const account = await open(LONG_SETTLING);
    account.aws.lagListings(1);
    account.aws.fail(every(23), { code: "Throttling" });
    account.aws.loseReplies(
      onceEach((action) => MAKES.test(action) || /^(Run|CreateSecret|DeleteNat|DeleteVpc)/.test(action)),
    );
    const isHeld = onceEach((action) => /^(Delete(Subnet|SecurityGroup|Vpc)|DetachInternetGateway)$/.test(action));
    account.aws.fail(isHeld, { code: "DependencyViolation" });
    account.manage();
    await lifeOf(account);
    expect(account.errors).toEqual([]);
  }, 900_000);

  const bare = () => managedCluster(zones(1), { machines: false });

  test("whose VPC is in doubt asks for no second one, not even after a restart, and is not deleted without it", async () => {
    const account = await open();
    const before = await account.moto.holdings();
    await account.declare(bare());
    const reveal = account.aws.hideNext("CreateVpc");
    const held = account.aws.holdNext("CreateVpc", "after");
    const manager = account.mortalManager();
    await held.reached;
    await manager.kill();
    held.release();
    account.manage();
    const message = async () => (await account.ready())?.message;
    await expect.poll(message).toBe("Waiting for AWS to show the VPC, which was asked for a moment ago");
    await account.delete(Cluster, "demo");
    await expect.poll(message).toBe("Waiting until a search can prove that nothing is left");
    reveal();
    await account.destroy();
    expect([account.sent("CreateVpc").length, await account.moto.holdings()]).toEqual([1, before]);
  });

  test("whose creates stay hidden beyond the settling time repeats their tokens, and mends the twins of the others", async () => {
    const account = await open({ speed: 20, env: { IRONHERD_AWS_SETTLE_SECONDS: "5" } });
    const before = await account.moto.holdings();
    const slow = ["CreateVpc", "CreateInternetGateway", "AllocateAddress", "CreateNatGateway", "CreateRouteTable"];
    const reveals = slow.map((action) => (account.aws.loseNextReply(action), account.aws.hideNext(action)));
    await account.declare(bare());
    account.manage();
    for (const [index, action] of slow.entries()) {
      await expect.poll(() => account.sent(action).length).toBeGreaterThan(1);
      if (index >= 3) reveals[index]();
    }
    const { spec } = await account.built();
    for (const reveal of reveals) reveal();
    await account.patch(AWSCluster, "demo", { spec: { sshKeyName: "" } });
    await expect.poll(() => account.sent("ReleaseAddress")).toHaveLength(1);
    await account.quiet();
    expect((await account.built()).spec.network).toEqual(spec.network);
    expect(added(before, await account.moto.holdings())).toMatchObject({
      Vpcs: 1,
      InternetGateways: 1,
      Addresses: 1,
      NatGateways: 1,
      RouteTables: 3,
    });
    expect(account.writes().filter((action) => /^(Delete|Release)/.test(action))).toEqual([
      "DeleteVpc",
      "DeleteInternetGateway",
      "ReleaseAddress",
    ]);
    await account.destroy();
    expect(await account.moto.holdings()).toEqual(before);
  });
});
