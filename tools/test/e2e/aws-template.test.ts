// Upstream's default template for AWS, through the CLI. One API server is both a store and the workload cluster.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  askMoto,
  needs,
  repositoryFolder,
  sendToMoto,
  sharedFolder,
  startKubernetes,
  startMoto,
  startStrictAws,
} from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { playMachines } from "../support/aws-machines.ts";
import { BRISK, isWrite, providerIDOf } from "../support/aws.ts";
import { object } from "../support/kubeadm.ts";
import { upstreamClass } from "../support/upstream-classes.ts";
import { newUser, toYaml } from "../support/user.ts";

const VARIABLES = {
  AWS_SSH_KEY_NAME: "demo",
  AWS_CONTROL_PLANE_MACHINE_TYPE: "t3.large",
  AWS_NODE_MACHINE_TYPE: "t3.large",
};

needs(
  "shared",
  "kubernetes",
  "kubeadm",
  "moto",
)("upstream's default template", () => {
  let moto, lab;
  beforeAll(async () => {
    [moto, lab] = await Promise.all([startMoto(), startKubernetes()]);
    await askMoto(moto.url, "ec2", "CreateKeyPair", { KeyName: "demo" });
    for (const role of ["control-plane", "nodes"])
      await moto.createInstanceProfile(`${role}.cluster-api-provider-aws.sigs.k8s.io`);
  });
  afterAll(() => Promise.all([moto?.stop(), lab?.stop()]));

  test.for([
    ["embedded", "kubernetes"],
    ["kubernetes", "embedded"],
  ])(
    "runs unchanged on the %s store, moves to the %s one, and is deleted without a trace",
    async ([from, to]) => {
      const aws = await startStrictAws(moto);
      onTestFinished(() => aws.stop());
      const user = newUser({ env: { ...aws.env, ...BRISK, ...VARIABLES }, flags: ["-n", from] });
      const stores = { embedded: ["state", join(user.home, "state")], kubernetes: ["kubeconfig", lab.kubeconfig] };
      const flag = (store, prefix = "--") => [prefix + stores[store][0], stores[store][1]];
      await user.ironherd("install", "--crds-only", ...flag("kubernetes"));
      const before = await moto.holdings();
      const controlPlane = playMachines({ moto, aws, lab });

      const { stdout: generated } = await user.ironherd(
        "generate",
        "cluster",
        "demo",
        "--from",
        join(sharedFolder(), "upstream/templates/aws.yaml"),
        "--kubernetes-version=v1.34.0",
        "--control-plane-machine-count=3",
        "--worker-machine-count=2",
      );
      // The balancer's DNS name is moto's invention, so the way to the cluster is given beside the template.
      const stringData = { value: lab.kubeconfigFor("tenant") };
      const way = toYaml([{ apiVersion: "v1", kind: "Secret", metadata: { name: "demo-kubeconfig" }, stringData }]);
      const up = await user.run(["up", "-f", "-", "--timeout=300s", ...flag(from)], {
        input: `${way}---\n${generated}`,
      });
      expect([up.code === 0 || up.stderr, controlPlane.failure()]).toEqual([true, undefined]);

      const machines = await user.list("machines", ...flag(from));
      const heads = machines.filter(({ metadata }) => "cluster.x-k8s.io/control-plane" in metadata.labels);
      expect(machines.map(({ spec }) => spec.providerID).sort()).toEqual(
        (await moto.instances()).map(providerIDOf).sort(),
      );
      expect([machines.length, heads.map(({ spec }) => spec.failureDomain).sort()]).toEqual([
        5,
        ["us-east-1a", "us-east-1b", "us-east-1c"],
      ]);
      const registered = aws.calls.filter(({ action }) => action === "RegisterTargets");
      expect(new Set(registered.map(({ params }) => params.get("Targets.member.1.Id")))).toEqual(
        new Set(await controlPlane.memberNames()),
      );

      const writes = () => aws.calls.map(({ action }) => action).filter(isWrite);
      const built = writes().length;
      await controlPlane.stop();
      await user.ironherd("move", ...flag(from), ...flag(to, "--to-"));
      expect(await user.list("awsclusters", ...flag(from))).toEqual([]);
      await user.ironherd("delete", "cluster", "demo", "--yes", ...flag(to));
      expect(
        writes()
          .slice(built)
          .filter((action) => /^(Create|Run|Allocate)/.test(action)),
      ).toEqual([]);
      expect(await moto.holdings()).toEqual(before);
    },
    600_000,
  );

  test("for Flatcar comes up from Ignition in S3, rolls its workers, moves, and leaves nothing", async () => {
    const aws = await startStrictAws(moto);
    onTestFinished(() => aws.stop());
    const user = newUser({ env: { ...aws.env, ...BRISK, ...VARIABLES, AWS_S3_BUCKET_NAME: "ignition" } });
    // The policy of a bucket that Ironherd makes denies plain HTTP, which is all that moto speaks here.
    const bucket = `${moto.url}/ignition`;
    await sendToMoto(bucket, "s3", { method: "PUT" });
    const before = await moto.holdings();
    const controlPlane = playMachines({ moto, aws, lab });
    const from = ["--from", join(sharedFolder(), "upstream/flatcar/aws.yaml"), "--kubernetes-version=v1.34.0"];
    const { stdout } = await user.ironherd("generate", "cluster", "demo", ...from, "--worker-machine-count=1");
    const way = object("v1", "Secret", "demo-kubeconfig", { stringData: { value: lab.kubeconfigFor("tenant") } });
    const up = await user.run(["up", "-f", "-", "--timeout=120s"], { input: `${toYaml([way])}---\n${stdout}` });
    expect([up.code === 0 || up.stderr, controlPlane.failure()]).toEqual([true, undefined]);
    await user.ironherd("rollout", "restart", "machinedeployment/demo-md-0");
    await user.ironherd("rollout", "status", "machinedeployment/demo-md-0");
    const launches = aws.calls.filter(({ action }) => action === "RunInstances");
    const versions = launches.map(({ params }) => JSON.parse(atob(params.get("UserData"))).ignition.version);
    expect(versions).toEqual(["2.3.0", "2.3.0", "2.3.0"]);

    await controlPlane.stop();
    const target = join(user.home, "target");
    await user.ironherd("move", "--to-state", target);
    await user.ironherd("delete", "cluster", "demo", "--yes", "--state", target);
    expect(await moto.holdings()).toEqual(before);
    expect(String(await sendToMoto(bucket, "s3"))).not.toContain("<Key>");
  });

  test("with a MachinePool comes up, rolls, moves to the API server, and leaves nothing", async () => {
    const aws = await startStrictAws(moto);
    onTestFinished(() => aws.stop());
    const user = newUser({
      env: { ...aws.env, ...BRISK, ...VARIABLES, AWS_AVAILABILITY_ZONE: "us-east-1b" },
      flags: ["-n", "pools"],
    });
    const before = await moto.holdings();
    const controlPlane = playMachines({ moto, aws, lab });
    const way = object("v1", "Secret", "demo-kubeconfig", { stringData: { value: lab.kubeconfigFor("tenant") } });
    const members = () => moto.instances({ tag: "aws:autoscaling:groupName", value: "demo-mp-0" });
    async function up(type) {
      const from = [
        "--from",
        join(sharedFolder(), "upstream/pools/aws.yaml"),
        "--kubernetes-version=v1.34.0",
        "--worker-machine-count=2",
      ];
      const { stdout } = await user.run(["generate", "cluster", "demo", ...from], {
        env: { AWS_NODE_MACHINE_TYPE: type },
      });
      const result = await user.run(["up", "-f", "-", "--timeout=120s"], { input: `${toYaml([way])}---\n${stdout}` });
      expect([result.code === 0 || result.stderr, controlPlane.failure()]).toEqual([true, undefined]);
      expect((await members()).map(({ InstanceType }) => InstanceType)).toEqual([type, type]);
      return result;
    }
    expect((await up("t3.large")).stdout).toMatch(/MachinePool\/demo-mp-0 +2\/2 ready/);
    expect((await up("m5.large")).stderr).toContain(
      'AWSMachinePool spec.awsLaunchTemplate.instanceType: "t3.large" -> "m5.large"',
    );
    expect((await user.run(["scale", "mp/demo-mp-0", "--replicas=11"])).stderr).toContain("allows from 1 to 10");
    await user.ironherd("scale", "mp/demo-mp-0", "--replicas=3", "--wait-for=ready");

    await controlPlane.stop();
    const instances = (await members()).map(providerIDOf).sort();
    const target = ["--kubeconfig", lab.kubeconfig];
    await user.ironherd("install", "--crds-only", ...target);
    await user.ironherd("move", "--to-kubeconfig", lab.kubeconfig);
    await user.ironherd("rollout", "status", "mp/demo-mp-0", ...target);
    expect((await user.list("mp", ...target))[0].spec.providerIDList).toEqual(instances);
    await user.ironherd("delete", "cluster", "demo", "--yes", ...target);
    expect(await moto.holdings()).toEqual(before);
  });

  test("as a ClusterClass comes up, and is deleted without a trace", async () => {
    const aws = await startStrictAws(moto);
    onTestFinished(() => aws.stop());
    const user = newUser({ env: { ...aws.env, ...BRISK } });
    const before = await moto.holdings();
    const controlPlane = playMachines({ moto, aws, lab });
    const { cluster, others } = upstreamClass("aws");
    const way = object("v1", "Secret", "demo-kubeconfig", { stringData: { value: lab.kubeconfigFor("tenant") } });
    await user.ironherd("up", "-f", user.save("class.yaml", [...others, cluster, way]), "--timeout=150s");
    const instances = await moto.instances();
    expect(instances.map(({ InstanceType, KeyName }) => `${InstanceType} ${KeyName}`).sort()).toEqual([
      "m5.large demo",
      "m5.large demo",
      "t3.large demo",
    ]);
    expect((await user.list("machines")).map(({ status }) => status.phase)).toEqual(Array(3).fill("Running"));
    await controlPlane.stop();
    await user.ironherd("delete", "cluster", "demo", "--yes");
    expect(await moto.holdings()).toEqual(before);
  });
});

needs("moto")("the example", () => {
  test("builds a cluster on a moto of its own, and deletes it", async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [
      join(repositoryFolder, "examples/aws-on-moto.mjs"),
    ]);
    expect(stdout).toMatch(/NatGateways +3\n[^]*The account holds exactly what it held before/);
    expect(stdout.match(/^ok +t3.large machines/gm)).toHaveLength(1);
  });
});
