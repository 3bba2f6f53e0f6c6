import provider from "@ironherd/provider-aws";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { CAPA_ACTIONS } from "../../../tools/test/support/capa-layouts.ts";
import { managedCluster, sharedAccount, tagList } from "./support/account.ts";

needs("moto")("doctor", () => {
  const open = sharedAccount();

  async function checks(account, spec = {}) {
    const { infra, template } = managedCluster(spec);
    const demand = [{ spec: { ...template.spec.template.spec, iamInstanceProfile: "nodes" }, toLaunch: 1 }];
    const clusters = [{ cluster: infra.metadata, infraCluster: infra, demand }];
    const found = [];
    for await (const { subject, result, message } of provider.doctor({ ...account.context(), clusters }))
      found.push(`${subject.replace(/ of Cluster.*/, "")} ${result}: ${message}`);
    return found;
  }

  test("names the permissions that are missing and those that it cannot probe, and changes nothing", async () => {
    const account = await open();
    const before = await account.moto.holdings();
    account.aws.allowOnly(CAPA_ACTIONS);
    const underCapa = await checks(account, { s3Bucket: { name: "absent" } });
    expect(underCapa.filter((line) => /^\S*permissions|failed/.test(line))).toEqual([
      expect.stringMatching(
        /^permissions warning: ec2:ReplaceRouteTableAssociation, s3:GetBucketPolicy, s3:GetBucketTagging are denied/,
      ),
      expect.stringMatching(
        /^permissions ok: \d\d actions are allowed\. AWS offers no way to probe .*elasticloadbalancing:RegisterTargets.*secretsmanager:CreateSecret/,
      ),
    ]);

    const missing = ["ec2:CreateTags", "ec2:TerminateInstances", "elasticloadbalancing:DescribeListeners"];
    account.aws.allowOnly(CAPA_ACTIONS.filter((action) => ![...missing, "iam:PassRole"].includes(action)));
    expect((await checks(account)).filter((line) => line.includes(" failed: "))).toEqual([
      expect.stringMatching(/^t3.large machines failed: RunInstances failed: .*iam:PassRole/),
      expect.stringContaining(`permissions failed: ${missing.join(", ")} are denied`),
    ]);
    expect([account.writes(), await account.moto.holdings()]).toEqual([[], before]);
  });

  test("warns of the Go provider's unattached Elastic IPs, and of the key pair that it would give unasked", async () => {
    const account = await open();
    const Tags = tagList({ "sigs.k8s.io/cluster-api-provider-aws/cluster/demo": "owned" });
    const TagSpecifications = [{ ResourceType: "elastic-ip", Tags }];
    const { AllocationId } = await account.ec2("AllocateAddress", { Domain: "vpc", TagSpecifications });
    await account.ec2("CreateKeyPair", { KeyName: "default", KeyType: "ed25519" });
    expect((await checks(account)).filter((line) => line.includes(" warning: "))).toEqual([
      expect.stringMatching(/^t3.large machines warning: .*set sshKeyName/),
      expect.stringMatching(new RegExp(`^Elastic IPs warning: ${AllocationId} .*release`)),
    ]);
  });
});
