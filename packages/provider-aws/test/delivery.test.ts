import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { findOrphans, Machine } from "@ironherd/core";
import { AWSMachine } from "@ironherd/provider-aws";
import {
  askMotoInJson,
  cloudInitConfigUnder,
  needs,
  readAsCloudInit,
  sendToMoto,
  startInstanceServices,
  validateIgnition,
} from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { awsCluster, bootstrapDataBehind } from "../../../tools/test/support/aws.ts";
import { stripStatus } from "../../core/test/support/careless.ts";
import { scratchFolder } from "../../core/test/support/fleet.ts";
import { added, sharedAccount } from "./support/account.ts";

/** Random, so that gzip cannot make it smaller than this. */
const cloudConfig = (bytes) =>
  `## template: jinja\n#cloud-config\nruncmd: ["join canary as {{ ds.meta_data.local_hostname }}"]\n# ${randomBytes(bytes).toString("base64")}\n`;

const IGNITION = JSON.stringify({
  ignition: { version: "3.2.0" },
  passwd: { users: [{ name: "canary".repeat(3_000) }] },
});

needs("moto", "validators")("bootstrap data", () => {
  const open = sharedAccount();

  async function pool({ value, format = "cloud-config", machine = {}, cluster = {}, speed = 4 }) {
    const account = await open({ speed });
    const network = await account.moto.createNetwork();
    const manifest = awsCluster({ name: "demo", network, replicas: 1, machine: { cloudInit: undefined, ...machine } });
    manifest.bootstrap.stringData = { value, format };
    Object.assign(manifest.infra.spec, cluster);
    const before = await account.moto.holdings();
    await account.declare(manifest);
    return {
      ...account,
      manifest,
      added: async () => added(before, await account.moto.holdings()),
      userData: () => atob(account.sent("RunInstances").at(-1).get("UserData")),
    };
  }

  /**
   * As cloud-init runs a boothook, but with the file system's root in a scratch folder. It links the instance's folder
   * before that, except on image-builder's Ubuntu images, which also put a "#" before the hook's last character.
   */
  async function boot(account, { root = scratchFolder(), boothooksFirst = false } = {}) {
    const [link, instance] = ["instance", "instances/i-0a1b"].map((path) => join(root, "var/lib/cloud", path));
    function relink() {
      rmSync(link, { force: true });
      symlinkSync(instance, link);
    }
    const services = await startInstanceServices(account.moto);
    onTestFinished(services.stop);
    const script = account.userData().replace(/^#cloud-boothook\s*/, "");
    const hook = join(root, "hook");
    writeFileSync(hook, boothooksFirst ? script.replace(/.$/s, "#$&") : script, { mode: 0o700 });
    mkdirSync(instance, { recursive: true });
    if (!boothooksFirst) relink();
    const env = { PATH: process.env.PATH, INSTANCE_ID: "i-0a1b", ...services.envOf() };
    await promisify(execFile)(hook, [root], { env, timeout: 60_000 });
    if (boothooksFirst) relink();
    return root;
  }

  test.for([
    ["secrets-manager", 70_000, { Secrets: 3 }],
    ["ssm-parameter-store", 9_000, { Parameters: 4 }],
  ])(
    "goes through %s in chunks, which our script fetches and which go once the Node has joined",
    async ([backend, size, stored]) => {
      const value = cloudConfig(size);
      const account = await pool({ value, machine: { cloudInit: { secureSecretsBackend: backend } } });
      const manager = account.manage();
      const [{ metadata }] = await account.settled("provisioned");
      expect(await account.added()).toEqual({ Instances: 1, Volumes: 1, ...stored });
      expect(account.userData() + JSON.stringify(await account.list(AWSMachine))).not.toContain("canary");

      const root = await boot(account);
      const config = join(root, "etc/cloud/cloud.cfg.d/99_ironherd.cfg");
      expect([readFileSync(config, "utf8"), statSync(config).mode & 0o777]).toEqual([value, 0o600]);
      const facts = { ds: { meta_data: { local_hostname: "ip-10-0-0-7" } } };
      expect((await cloudInitConfigUnder(root, facts)).runcmd).toEqual(["join canary as ip-10-0-0-7"]);

      await account.join(metadata.name);
      const note = async () =>
        (await account.list(AWSMachine))[0].metadata.annotations["ironherd.io/bootstrap-removed"];
      await expect.poll(note).toBeDefined();
      expect(await account.added()).toEqual({ Instances: 1, Volumes: 1 });
      // A reboot asks for nothing, and neither does a new manager.
      await boot(account, { root });
      await manager.stop();
      const calm = account.aws.calls.length;
      account.manage();
      await expect.poll(() => account.aws.calls.slice(calm).map(({ action }) => action)).toContain("DescribeInstances");
      await account.quiet();
      expect(account.writes(calm)).toEqual([]);
    },
  );

  test.for([
    ["#cloud-config\nruncmd: [join canary]\n", "etc/cloud/cloud.cfg.d/99_ironherd.cfg"],
    ["#!/bin/sh\necho canary\n", "var/lib/cloud/instance/scripts/ironherd"],
  ])(
    "is fetched on images that run boothooks first, and stays out of what they publish (%#)",
    async ([value, path]) => {
      const account = await pool({ value });
      await account.settled("provisioned");
      const root = await boot(account, { boothooksFirst: true });
      expect(readFileSync(join(root, path), "utf8")).toBe(value);
      const template = readFileSync(join(root, "etc/secret-userdata.txt"), "utf8");
      expect(template).toMatch(/^## template: jinja\n#cloud-config\n/);
      expect([template.includes("canary"), (await readAsCloudInit(template)).config]).toEqual([false, {}]);
    },
  );

  test("that is a script is left for cloud-init to run, and shows among the orphans once its machine is forgotten", async () => {
    const account = await pool({ value: "#!/bin/sh\necho canary\n" });
    const manager = account.manage();
    const [{ metadata }] = await account.settled("provisioned");
    const root = await boot(account);
    expect(statSync(join(root, "var/lib/cloud/instance/scripts/ironherd")).mode & 0o777).toBe(0o700);
    expect(existsSync(join(root, "etc/cloud"))).toBe(false);

    await manager.stop();
    const { annotations } = (await account.get(AWSMachine, metadata.name)).metadata;
    for (const kind of [AWSMachine, Machine])
      await account.patch(kind, metadata.name, { metadata: { finalizers: null } });
    await account.delete(Machine, metadata.name);
    expect((await findOrphans(account)).orphans.map(({ name }) => name)).toContain(
      `secret aws.cluster.x-k8s.io/${annotations["ironherd.io/identity"]}-0`,
    );
  });

  test("of launches that were refused is replaced at the next try, and all of it goes with the machine", async () => {
    const account = await pool({ value: cloudConfig(70_000), speed: 20 });
    const relent = account.aws.fail("RunInstances", { code: "InsufficientInstanceCapacity", status: 500 });
    account.manage();
    await expect.poll(account.verdict).toMatchObject({ reason: "NoCapacity" });
    const value = cloudConfig(10);
    await account.apply({ ...account.manifest.bootstrap, stringData: { value } });
    const inputs = async () => (await account.list(AWSMachine))[0].metadata.annotations["ironherd.io/launch"];
    await expect.poll(inputs).toContain("abandoned");
    relent();
    await account.settled("provisioned");
    expect(await bootstrapDataBehind(account.moto, account.userData())).toBe(value);
    await account.destroy();
    expect(await account.added()).toEqual({});
  });

  test("that upstream's controller left for a machine is removed with it", async () => {
    const account = await pool({
      value: "#cloud-config",
      machine: { cloudInit: { insecureSkipSecretsManager: true } },
    });
    const manager = account.manage();
    const [{ metadata }] = await account.settled("provisioned");
    await manager.stop();
    const secretPrefix = "aws.cluster.x-k8s.io/5a1b";
    await askMotoInJson(account.moto.url, "secretsmanager", "CreateSecret", {
      Name: `${secretPrefix}-0`,
      SecretString: "x",
    });
    // Upstream's machines have neither our record nor its copy in the status.
    await stripStatus(account.store, AWSMachine, metadata.name);
    await account.patch(AWSMachine, metadata.name, {
      metadata: { annotations: { "ironherd.io/launch": null } },
      spec: { cloudInit: { insecureSkipSecretsManager: null, secretPrefix, secretCount: 1 } },
    });
    account.manage();
    await account.destroy();
    expect(await account.added()).toEqual({});
  });

  test("for Ignition goes through S3 however large it is, and is never gzipped", async () => {
    const account = await pool({
      value: IGNITION,
      format: "ignition",
      cluster: { s3Bucket: { name: "own-bucket" } },
      machine: { uncompressedUserData: false, ignition: { proxy: { httpsProxy: "https://proxy.invalid:3128" } } },
    });
    const bucket = `${account.moto.url}/own-bucket`;
    await sendToMoto(bucket, "s3", { method: "PUT" });
    const [{ metadata }] = await account.settled("provisioned");
    expect(JSON.parse(account.userData()).ignition).toEqual({
      version: "3.2.0",
      config: { merge: [{ source: `s3://own-bucket/node/${metadata.name}` }] },
      proxy: { httpsProxy: "https://proxy.invalid:3128" },
    });
    expect(await validateIgnition(account.userData())).toBe("");
    expect(String(await sendToMoto(`${bucket}/node/${metadata.name}`, "s3"))).toBe(IGNITION);
    await account.join(metadata.name);
    await expect.poll(async () => String(await sendToMoto(bucket, "s3"))).not.toContain("<Key>");
  });

  test("for Ignition is fetched by a signed URL if the bucket asks for one, and no object holds that URL", async () => {
    const s3Bucket = { name: "signed", presignedURLDuration: "1h30m" };
    const machine = { cpuOptions: { confidentialCompute: "Disabled" } };
    const account = await pool({ value: IGNITION, format: "ignition", cluster: { s3Bucket }, machine });
    await sendToMoto(`${account.moto.url}/signed`, "s3", { method: "PUT" });
    await account.settled("provisioned");
    const url = new URL(JSON.parse(account.userData()).ignition.config.merge[0].source);
    expect([url.hostname, url.searchParams.get("X-Amz-Expires")]).toEqual(["127.0.0.1", "5400"]);
    expect((await (await fetch(url)).text()) === IGNITION).toBe(true);
    expect(await validateIgnition(account.userData())).toMatch(/^$|insecure/);
    expect(JSON.stringify(await account.list(AWSMachine))).not.toContain("X-Amz-Signature");
    expect(account.sent("RunInstances")[0].get("CpuOptions.AmdSevSnp")).toBe("disabled");
  });

  test.for([
    [{ value: IGNITION, format: "ignition" }, "and EC2 takes 16384: deliver it through the AWSCluster's spec.s3Bucket"],
    [{ value: "{}", format: "ignition", machine: { ignition: {} } }, "Give the AWSCluster a spec.s3Bucket, or set"],
    [{ value: "Content-Type: multipart/mixed" }, "Only a cloud-config or a script can be fetched from secrets-manager"],
    [
      {
        value: cloudConfig(20_000),
        machine: { uncompressedUserData: false, cloudInit: { insecureSkipSecretsManager: true } },
      },
      "and EC2 takes 16384: drop spec.cloudInit.insecureSkipSecretsManager",
    ],
  ])("that cannot be delivered is stopped before the launch, with the remedy (%#)", async ([options, message]) => {
    const account = await pool(options);
    account.manage();
    await expect
      .poll(account.verdict)
      .toMatchObject({ reason: "InvalidSpec", message: expect.stringContaining(message) });
    expect(account.writes()).toEqual([]);
  });
});
