import { Cluster, conditionOf, findOrphans, MachinePool, Secret } from "@ironherd/core";
import { AWSCluster, AWSMachinePool } from "@ironherd/provider-aws";
import { askMoto, needs, sendToMoto } from "@ironherd/tools";
import { expect, test } from "vitest";
import { awsCluster, BOOTSTRAP_DATA, instancesIn, providerIDOf } from "../../../tools/test/support/aws.ts";
import { INFRA, sharedAccount, tagsOf } from "./support/account.ts";

let pools = 0;

needs("moto")("an AWSMachinePool", () => {
  const open = sharedAccount();

  async function openPool({ cluster: clusterSpec = {}, data = undefined } = {}) {
    const account = await open();
    const network = await account.moto.createNetwork();
    const name = `pool-${++pools}`;
    const { cluster, infra, deployment, bootstrap } = awsCluster({ name: "demo", network, replicas: 2 });
    Object.assign(infra.spec, clusterSpec);
    Object.assign(bootstrap.stringData, data);
    const manifest = ({ replicas = 2, template = {}, metadata = {}, ...spec } = {}) => {
      const infrastructureRef = { apiGroup: INFRA, kind: "AWSMachinePool", name };
      const machine = { ...deployment.spec.template.spec, infrastructureRef };
      const awsLaunchTemplate = { instanceType: "t3.large", ami: { id: network.imageId }, ...template };
      return [
        cluster,
        infra,
        bootstrap,
        {
          ...deployment,
          kind: "MachinePool",
          metadata: { name, ...metadata },
          spec: { clusterName: "demo", replicas, template: { spec: machine } },
        },
        {
          apiVersion: infra.apiVersion,
          kind: "AWSMachinePool",
          metadata: { name },
          spec: { maxSize: 5, subnets: [{ id: network.subnets[0].id }], awsLaunchTemplate, ...spec },
        },
      ];
    };
    const instances = async () => (await instancesIn(account.moto, network)).map(providerIDOf).sort();
    const holdings = await account.moto.holdings();
    return {
      ...account,
      name,
      network,
      manifest,
      instances,
      condition: async (type) => conditionOf(await account.get(AWSMachinePool, name), type),
      async up(edit?) {
        await account.apply(...manifest(edit));
        await account.settled("provisioned");
        const listed = (await account.get(MachinePool, name)).spec.providerIDList;
        expect(listed).toEqual(await instances());
        return listed;
      },
      async expectNothingLeft() {
        await account.destroy();
        expect(await account.moto.holdings()).toEqual(holdings);
      },
    };
  }

  test("scales, rolls for its launch template and for nothing else, and leaves nothing", async () => {
    const account = await openPool();
    const first = await account.up();
    expect(atob(account.sent("CreateLaunchTemplate")[0].get("LaunchTemplateData.UserData"))).toBe(BOOTSTRAP_DATA);
    expect(tagsOf((await instancesIn(account.moto, account.network))[0])).toMatchObject({
      "kubernetes.io/cluster/demo": "owned",
    });
    expect((await findOrphans(account)).orphans).toEqual([]);

    await account.patch(Secret, "demo-bootstrap", { stringData: { value: "#cloud-config\n# a new token" } });
    await expect.poll(() => account.sent("CreateLaunchTemplateVersion")).toHaveLength(1);
    const grown = await account.up({ replicas: 3, additionalTags: { team: "a" } });
    expect([grown, account.sent("StartInstanceRefresh")]).toEqual([expect.arrayContaining(first), []]);

    const edit = {
      replicas: 3,
      template: { instanceType: "m5.large" },
      refreshPreferences: { minHealthyPercentage: 100, maxHealthyPercentage: 150 },
    };
    expect((await account.plan(...account.manifest(edit))).pools).toMatchObject([
      { peak: 5, changes: [{ action: "replace", machines: grown, causes: [{ from: "t3.large", to: "m5.large" }] }] },
    ]);
    expect((await account.up(edit)).filter((id) => grown.includes(id))).toEqual([]);
    expect(account.sent("StartInstanceRefresh").map((sent) => sent.get("Preferences.MaxHealthyPercentage"))).toEqual([
      "150",
    ]);

    await account.stop();
    const from = account.aws.calls.length;
    account.manage();
    await expect
      .poll(() => account.aws.calls.slice(from).map(({ action }) => action))
      .toContain("DescribeLaunchTemplateVersions");
    await account.quiet();
    expect(account.writes(from)).toEqual([]);
    await account.expectNothingLeft();
  });

  test.for([
    ["CreateLaunchTemplate", "after"],
    ["CreateAutoScalingGroup", "after"],
    ["CreateLaunchTemplateVersion", "after"],
    ["StartInstanceRefresh", "before"],
    ["StartInstanceRefresh", "after"],
  ])("a manager that is killed at %s (%s) makes one group and one refresh", async ([action, when]) => {
    const account = await openPool();
    const manager = account.mortalManager();
    const hold = account.aws.holdNext(action, when);
    const edit = { template: { instanceType: "m5.large" } };
    await account.apply(...account.manifest());
    const applied = () => expect.poll(() => account.condition("RevisionApplied")).toBeDefined();
    if (!/^Create(LaunchTemplate|AutoScalingGroup)$/.test(action)) {
      await applied();
      await account.apply(...account.manifest(edit));
    }
    await hold.reached;
    await manager.kill();
    if (when === "after") hold.release();
    account.manage();
    await expect.poll(() => account.condition("RevisionApplied")).toBeDefined();
    expect(await account.up(edit)).toHaveLength(2);
    expect([account.sent("CreateAutoScalingGroup").length, account.aws.refreshes.all.get(account.name).length]).toEqual(
      [1, 1],
    );
    await account.expectNothingLeft();
  });

  test("a refresh that has failed is reported and not repeated, and a correction replaces one that is stuck", async () => {
    const account = await openPool();
    await account.up();
    const refreshes = () => account.aws.refreshes.all.get(account.name) ?? [];
    account.aws.refreshes.stalled = true;
    await account.apply(...account.manifest({ template: { instanceType: "m5.large" } }));
    await expect.poll(refreshes).toHaveLength(1);
    Object.assign(refreshes()[0], { status: "Failed", reason: "instances fail their health checks" });
    await expect
      .poll(() => account.condition("RollingOut"))
      .toMatchObject({ message: expect.stringContaining("ended as Failed (instances fail") });

    await account.apply(...account.manifest({ template: { instanceType: "c5.large" } }));
    await expect.poll(refreshes).toHaveLength(2);
    await account.apply(...account.manifest());
    await expect.poll(refreshes).toHaveLength(3);
    account.aws.refreshes.stalled = false;
    await account.up();
    expect(refreshes().map(({ status }) => status)).toEqual(["Successful", "Cancelled", "Failed"]);
  });

  test("sends mixed instances, hooks and suspended processes, and takes them back", async () => {
    const account = await openPool();
    const first = await account.up({
      mixedInstancesPolicy: {
        overrides: [{ instanceType: "m5.large" }],
        instancesDistribution: { onDemandPercentageAboveBaseCapacity: 50 },
      },
      lifecycleHooks: [
        { name: "drain", lifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING", heartbeatTimeout: "2m" },
      ],
      suspendProcesses: { processes: { azRebalance: true } },
    });
    expect(Object.fromEntries(account.sent("CreateAutoScalingGroup")[0])).toMatchObject({
      "MixedInstancesPolicy.LaunchTemplate.Overrides.member.1.InstanceType": "m5.large",
      "MixedInstancesPolicy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity": "50",
      "LifecycleHookSpecificationList.member.1.HeartbeatTimeout": "120",
    });
    expect(account.sent("SuspendProcesses")[0].get("ScalingProcesses.member.1")).toBe("AZRebalance");
    await account.up({ template: { spotMarketOptions: {} }, refreshPreferences: { disable: true } });
    expect(
      account.sent("CreateLaunchTemplateVersion")[0].get("LaunchTemplateData.InstanceMarketOptions.MarketType"),
    ).toBe("spot");
    expect([await account.instances(), account.sent("ResumeProcesses").length]).toEqual([first, 1]);
  });

  test("leaves the size to an autoscaler, and reports it", async () => {
    const account = await openPool();
    const metadata = { annotations: { "cluster.x-k8s.io/replicas-managed-by": "" } };
    await account.up({ metadata });
    await askMoto(account.moto.url, "autoscaling", "SetDesiredCapacity", {
      AutoScalingGroupName: account.name,
      DesiredCapacity: "4",
    });
    await account.apply(...account.manifest({ metadata, maxSize: 6 }));
    await expect.poll(async () => (await account.get(MachinePool, account.name)).spec.replicas).toBe(4);
    expect(await account.instances()).toHaveLength(4);
  });

  test("a size beyond its bounds is refused", async () => {
    const account = await openPool();
    await expect(account.apply(...account.manifest({ replicas: 6 }))).rejects.toThrow(
      `spec.replicas is 6, and AWSMachinePool ${account.name} allows from 1 to 5`,
    );
  });

  /** A group with the Go provider's tags for a cluster "demo". Returns its ARN. */
  async function plantGroup({ moto, name, network, ec2 }) {
    const tag = { Key: "sigs.k8s.io/cluster-api-provider-aws/cluster/demo", Value: "owned" };
    const TagSpecifications = [{ ResourceType: "launch-template", Tags: [tag] }];
    await ec2("CreateLaunchTemplate", {
      LaunchTemplateName: name,
      LaunchTemplateData: { ImageId: network.imageId, InstanceType: "t3.large" },
      TagSpecifications,
    });
    await askMoto(moto.url, "autoscaling", "CreateAutoScalingGroup", {
      AutoScalingGroupName: name,
      MinSize: "2",
      MaxSize: "2",
      VPCZoneIdentifier: network.subnets[0].id,
      "LaunchTemplate.LaunchTemplateName": name,
      "Tags.member.1.Key": tag.Key,
      "Tags.member.1.Value": tag.Value,
    });
    const reply = await askMoto(moto.url, "autoscaling", "DescribeAutoScalingGroups", {
      "AutoScalingGroupNames.member.1": name,
    });
    return /<AutoScalingGroupARN>(.*?)</.exec(String(reply))[1];
  }

  test("another group of its name is neither changed nor deleted", async () => {
    const account = await openPool();
    await plantGroup(account);
    await account.apply(...account.manifest());
    account.manage();
    await expect
      .poll(() => account.condition("Ready"))
      .toMatchObject({ message: expect.stringContaining("is not this pool's") });
    await account.destroy();
    expect([account.writes(), (await account.instances()).length]).toEqual([[], 2]);
  });

  test("the Go provider's group is adopted with its instances", async () => {
    const account = await openPool();
    const providerID = await plantGroup(account);
    const before = await account.instances();
    expect([await account.up({ providerID }), account.sent("StartInstanceRefresh")]).toEqual([before, []]);
    await account.expectNothingLeft();
  });

  test("Ignition goes through S3, and is deleted after the AWSCluster has gone", async () => {
    const data = { format: "ignition", value: '{"ignition":{"version":"3.4.0"}}' };
    const account = await openPool({ cluster: { s3Bucket: { name: "pools" } }, data });
    const bucket = `${account.moto.url}/pools`;
    await sendToMoto(bucket, "s3", { method: "PUT" });
    await account.up();
    const [, key] = /"s3:\/\/pools\/(node\/.*?)"/.exec(
      atob(account.sent("CreateLaunchTemplate")[0].get("LaunchTemplateData.UserData")),
    );
    expect(String(await sendToMoto(`${bucket}/${key}`, "s3"))).toBe(data.value);
    await account.delete(AWSCluster, "demo");
    await account.delete(Cluster, "demo");
    await expect.poll(() => account.list(Cluster)).toEqual([]);
    expect([String(await sendToMoto(bucket, "s3")).includes("<Key>"), await account.instances()]).toEqual([false, []]);
  });

  test("orphans names a group whose object was removed by force", async () => {
    const account = await openPool();
    await account.up();
    await account.stop();
    await account.patch(AWSMachinePool, account.name, { metadata: { finalizers: null } });
    await account.delete(AWSMachinePool, account.name);
    const names = (await findOrphans(account)).orphans.map(({ name }) => name);
    expect(names).toEqual(
      expect.arrayContaining([
        `Auto Scaling group ${account.name}`,
        `launch template ${account.name}`,
        ...(await account.instances()),
      ]),
    );
  });
});
