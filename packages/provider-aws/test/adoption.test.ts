// What the Go provider made, under its own IAM actions.

import { Machine } from "@ironherd/core";
import { AWSCluster, AWSMachine } from "@ironherd/provider-aws";
import { needs, sendToMoto } from "@ironherd/tools";
import { expect, test } from "vitest";
import { buildLayout, CAPA_ACTIONS, CAPA_LAYOUTS, recordAsCapa } from "../../../tools/test/support/capa-layouts.ts";
import { added, managedCluster, sharedAccount } from "./support/account.ts";

const [WITH_BUCKET, , DUAL_STACK, , , SMALLEST] = Object.keys(CAPA_LAYOUTS);

needs("moto")("a cluster of the Go provider's", () => {
  const open = sharedAccount();

  async function inherit(layout, { recorded = true, actions = CAPA_ACTIONS } = {}) {
    const account = await open({ speed: 10, env: { IRONHERD_AWS_SETTLE_SECONDS: "1" } });
    await account.freeBalancerNames();
    account.aws.allowOnly(actions);
    const { infra, launch, before, apiServerPort } = await buildLayout(account.moto, layout);
    const { cluster, bootstrap, head, headInfra } = managedCluster();
    cluster.spec.clusterNetwork = apiServerPort && { apiServerPort };
    await account.apply(cluster, { ...infra, status: undefined }, bootstrap, head, headInfra);
    await recordAsCapa(account.store, AWSCluster, infra.metadata, infra);
    const made = await launch({ name: "head", controlPlane: true });
    const written = recorded ? made : { metadata: made.metadata, status: {} };
    await recordAsCapa(account.store, AWSMachine, head.metadata, written);
    return { ...account, before, launch, capa: infra, instanceID: made.spec.instanceID };
  }

  test.for([
    ...Object.keys(CAPA_LAYOUTS).map((layout) => [layout, "its own", CAPA_ACTIONS]),
    [WITH_BUCKET, "all", [...CAPA_ACTIONS, "s3:GetBucketTagging", "s3:GetBucketPolicy"]],
  ])("with %s would get only ownership tags, under %s permissions", async ([layout, , actions]) => {
    const account = await inherit(layout, { actions });
    const dry = account.dryManager();
    await account.built(1);
    await dry.stop();
    expect(dry.writes.filter(({ ownTags }) => !ownTags)).toEqual([]);
    expect(dry.writes.map(({ detail }) => detail).join()).toContain(account.instanceID);
    expect(account.writes()).toEqual([]);
  });

  test("with a dual stack gives a new control-plane machine the primary IPv6 address that its targets need", async () => {
    const account = await inherit(DUAL_STACK);
    await account.apply(...account.controlPlaneMachine("second"));
    account.manage();
    await account.built(2);
    expect(await account.members()).toContain((await account.get(AWSMachine, "second")).spec.instanceID);
  });

  test("with a bucket has its policy updated, loses its S3 endpoint, and leaves a bucket that is not empty", async () => {
    const account = await inherit(WITH_BUCKET);
    const bucket = `${account.moto.url}/${account.capa.spec.s3Bucket.name}`;
    account.manage();
    await account.built(1);
    await account.patch(AWSCluster, "demo", { spec: { s3Bucket: { nodesIAMInstanceProfiles: ["others"] } } });
    await expect.poll(async () => String(await sendToMoto(`${bucket}?policy`, "s3"))).toContain("role/others");
    await sendToMoto(`${bucket}?policy`, "s3", { method: "DELETE" });
    await sendToMoto(`${bucket}/theirs`, "s3", { method: "PUT", body: Buffer.from("kept") });
    await account.destroy();
    expect(added(account.before, await account.moto.holdings())).toEqual({ Buckets: 1 });
    expect(account.sent("DeleteBucket")).toHaveLength(1);
  });

  test("whose instance it had not recorded gets no second one, unless two could be meant", async () => {
    const account = await inherit(SMALLEST, { recorded: false });
    const twin = await account.launch({ name: "head", controlPlane: true });
    account.manage();
    await expect.poll(async () => (await account.verdict())?.message ?? "").toContain(twin.spec.instanceID);
    await account.ec2("TerminateInstances", { InstanceIds: [twin.spec.instanceID] });
    await account.built(1);
    expect((await account.get(AWSMachine, "head")).spec.instanceID).toBe(account.instanceID);
    expect(account.writes().filter((action) => !action.endsWith("Tags"))).toEqual([]);
    await account.delete(Machine, "head");
    await expect.poll(() => account.moto.instances({ name: "instance-id", value: account.instanceID })).toEqual([]);
  });
});
