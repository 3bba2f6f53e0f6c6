import { Cluster, Namespace, Secret } from "@ironherd/core";
import provider, { AWSCluster, AWSClusterRoleIdentity, AWSMachine } from "@ironherd/provider-aws";
import { askMoto, needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { awsCluster, instancesIn } from "../../../tools/test/support/aws.ts";
import { INFRA, managedCluster, sharedAccount, zones } from "./support/account.ts";

const identity = (kind, name, spec) => ({ apiVersion: `${INFRA}/v1beta2`, kind, metadata: { name }, spec });
const secret = (name, stringData, namespace = "default") => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name, namespace },
  stringData,
});
const file = (id, more = "") =>
  `[default]\r\naws_access_key_id = ${id}\r\naws_secret_access_key = canary-5ecret\r\n${more}`;
const FILE_REF = { kind: "Secret", name: "aws" };

needs("moto")("credentials", () => {
  const open = sharedAccount();

  async function pool(identityRef, objects, options?) {
    const account = await open(options);
    const network = await account.moto.createNetwork();
    const manifest = awsCluster({ name: "demo", network, replicas: 1 });
    manifest.infra.spec.identityRef = identityRef;
    await account.apply(...Object.values(manifest), ...objects);
    const signers = (action) =>
      account.aws.calls.filter((call) => call.action === action).map((call) => call.accessKeyId);
    return { ...account, signers, live: () => instancesIn(account.moto, network) };
  }

  test("of a chain of roles are assumed in order, once, and their Secret is held to the end", async () => {
    const allowedNamespaces = { list: ["default"] };
    const role = (name, account, sourceIdentityRef, more?) =>
      identity("AWSClusterRoleIdentity", name, {
        allowedNamespaces,
        roleARN: `arn:aws:iam::${account}:role/${name}`,
        sourceIdentityRef,
        ...more,
      });
    const account = await pool({ kind: "AWSClusterRoleIdentity", name: "outer" }, [
      secret("keys", { AccessKeyID: "AKIASTATIC\n", SecretAccessKey: "canary-5ecret" }, "capa-system"),
      identity("AWSClusterStaticIdentity", "base", { allowedNamespaces: {}, secretRef: "keys" }),
      role("inner", "111111111111", { kind: "AWSClusterStaticIdentity", name: "base" }),
      role("outer", "123456789012", { kind: "AWSClusterRoleIdentity", name: "inner" }, { externalID: "tenant-7" }),
    ]);
    await account.settled("provisioned");
    expect(
      account.sent("AssumeRole").map((sent) => [sent.get("RoleArn").split("/")[1], sent.get("ExternalId")]),
    ).toEqual([
      ["inner", null],
      ["outer", "tenant-7"],
    ]);
    const [first, second] = account.signers("AssumeRole");
    expect(first).toBe("AKIASTATIC");
    expect(new Set([first, second, ...account.signers("RunInstances"), "testing"]).size).toBe(4);

    const keys = { namespace: "capa-system", name: "keys" };
    await expect.poll(async () => (await account.store.get(Secret, keys)).metadata.finalizers).toHaveLength(1);
    await account.store.delete(Secret, keys);
    await account.destroy();
    expect(await account.live()).toEqual([]);
    await expect.poll(() => account.store.get(Secret, keys)).toBeUndefined();
  });

  test("of an identity serve only the namespaces that it and its source allow", async () => {
    const role = identity("AWSClusterRoleIdentity", "team", { roleARN: "arn:aws:iam::123456789012:role/team" });
    const own = identity("AWSClusterControllerIdentity", "default", { allowedNamespaces: { list: [] } });
    const account = await pool({ kind: role.kind, name: "team" }, [role, own], { speed: 40 });
    account.manage();
    const refusal = async () => (await account.verdict())?.message;
    await expect.poll(refusal).toContain("AWSClusterRoleIdentity team does not allow the namespace default");
    const selector = { matchLabels: { tier: "gold" } };
    await account.store.patch(AWSClusterRoleIdentity, { name: "team" }, { spec: { allowedNamespaces: { selector } } });
    await account.store.patch(Namespace, { name: "default" }, { metadata: { labels: selector.matchLabels } });
    await expect.poll(refusal).toContain("AWSClusterControllerIdentity default does not allow the namespace default");
    expect(account.aws.calls).toEqual([]);
    await account.apply({ ...own, spec: { allowedNamespaces: { list: ["default"] } } });
    expect(await account.settled("provisioned")).toHaveLength(1);
  });

  test("in a Secret never fall back to the manager's, rotate in place, and outlast the AWSCluster", async () => {
    const keys = (credentials) => secret("aws", { credentials });
    const account = await pool(FILE_REF, [keys(btoa(file("AKIAOLD")))], { speed: 40 });
    account.manage();
    const refusal = async () => (await account.verdict())?.message;
    await expect.poll(refusal).toContain('The key "credentials" of the Secret default/aws was base64-encoded twice');
    await account.apply(keys(file("AKIAOLD", "credential_process = true")));
    await expect.poll(refusal).toContain("sets credential_process, which a Secret may not");
    expect(account.aws.calls).toEqual([]);

    const relent = account.aws.fail("RunInstances", { code: "AuthFailure", status: 401, message: "not canary-5ecret" });
    await account.apply(keys(file("AKIAOLD")));
    await expect.poll(refusal).toBe("RunInstances failed: AuthFailure: not [...]");
    relent();
    await account.settled("provisioned");
    await account.apply(keys(file("AKIANEW")));
    const holds = async () => (await account.list(AWSMachine))[0].metadata.annotations["ironherd.io/holds"];
    await expect.poll(holds).toBe("default/aws");
    await account.delete(Secret, "aws");
    await account.delete(AWSCluster, "demo");
    await expect.poll(() => account.infra()).toBeUndefined();
    await account.destroy();
    expect([
      new Set(account.signers("RunInstances")),
      account.signers("TerminateInstances"),
      await account.live(),
    ]).toEqual([new Set(["AKIAOLD"]), ["AKIANEW"], []]);
    await expect.poll(() => account.get(Secret, "aws")).toBeUndefined();
  });

  test("that have expired hold a deletion up by name, until new ones finish it", async () => {
    const keys = (id) => secret("aws", { credentials: file(id, "aws_session_token = canary-session") });
    const account = await pool(FILE_REF, [keys("ASIAOLD")], { speed: 40 });
    account.manage();
    await account.settled("provisioned");
    const expired = { code: "RequestExpired", status: 400, message: "Request has expired." };
    const relents = ["DescribeInstances", "TerminateInstances"].map((action) => account.aws.fail(action, expired));
    await account.delete(Cluster, "demo");
    await expect.poll(() => account.verdict()).toMatchObject({ status: "Unknown", reason: "Unauthorized" });
    expect(await account.live()).toHaveLength(1);

    await account.apply(keys("ASIANEW"));
    await expect.poll(() => account.aws.calls.at(-1).accessKeyId).toBe("ASIANEW");
    for (const relent of relents) relent();
    await expect.poll(() => account.list(AWSMachine)).toEqual([]);
    expect(await account.live()).toEqual([]);
  });

  test("that lead to another account make nothing there, and nothing counts as gone", async () => {
    const account = await open({ speed: 40 });
    const { moto } = account;
    const before = await moto.holdings();
    const roleInto = (id) =>
      secret("aws", { credentials: file("AKIA", `role_arn = arn:aws:iam::${id}:role/r\nsource_profile = default`) });
    await account.apply(
      ...Object.values(managedCluster({ ...zones(1), identityRef: FILE_REF })),
      roleInto("123456789012"),
    );
    account.manage();
    await account.built(2);
    await account.apply(roleInto("222222222222"));
    const calm = account.aws.calls.length;
    await account.delete(Cluster, "demo");
    const reasons = async () =>
      (await account.list(AWSMachine)).flatMap(({ status }) => status.conditions.map(({ reason }) => reason));
    await expect.poll(reasons).toContain("WrongAccount");
    expect([account.writes(calm), (await account.list(AWSMachine)).length]).toEqual([[], 2]);

    const held = account.aws.holdNext("DeleteNatGateway", "after");
    await account.apply(roleInto("123456789012"));
    await held.reached;
    await account.apply(roleInto("222222222222"));
    held.release();
    await expect.poll(account.ready).toMatchObject({ reason: "WrongAccount" });
    await account.apply(roleInto("123456789012"));
    await account.destroy();
    expect(await moto.holdings()).toEqual(before);
  });

  test("are among what doctor checks, with the network, the images and the quota", async () => {
    const account = await open();
    const { infra, template } = managedCluster({ sshKeyName: "absent" });
    await askMoto(account.moto.url, "ec2", "CreateKeyPair", { KeyName: "present" });
    const host = { env: process.env, clock: account.clock, once: (make) => (host.made ??= make(host)) };
    async function checks(spec, ...machines) {
      const demand = machines.map((more) => ({ spec: { ...template.spec.template.spec, ...more }, toLaunch: 1 }));
      const patient = { cluster: infra.metadata, infraCluster: { ...infra, spec: { ...infra.spec, ...spec } }, demand };
      const context = { host, signal: new AbortController().signal, objects: account.store, clusters: [patient] };
      const found = [];
      for await (const { subject, result, message } of provider.doctor(context))
        if (!subject.startsWith("permissions")) found.push(`${result}: ${message}`);
      return found;
    }
    const fine = { sshKeyName: "present", iamInstanceProfile: "nodes" };
    expect(await checks(zones(6), fine, {}, { sshKeyName: "" }, { ...fine, imageLookupBaseOS: "plan9" })).toEqual([
      "ok: they lead to AWS account 123456789012 in us-east-1",
      expect.stringMatching(/^warning: its NAT gateways need 6 Elastic IPs, and 0 of 5 are in use/),
      expect.stringMatching(/^ok: the type exists/),
      expect.stringMatching(/^failed: .*InvalidKeyPair.NotFound/),
      expect.stringMatching(/^warning: They have no iamInstanceProfile/),
      expect.stringMatching(/^failed: No x86_64 image capa-ami-plan9/),
    ]);
    expect((await checks({ network: { vpc: { id: "vpc-0a" } } }))[1]).toMatch(/^failed: The VPC vpc-0a is not in/);
    expect(await checks({ identityRef: FILE_REF })).toEqual(["failed: The Secret default/aws does not exist"]);
    expect(account.writes()).toEqual([]);
    await host.made.close();
  });
});
