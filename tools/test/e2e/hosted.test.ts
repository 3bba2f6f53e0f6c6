import { readFileSync } from "node:fs";
import { join } from "node:path";
import { needs, sharedFolder, startKubernetes, startMoto, startStrictAws, validateIgnition } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { PULL_SECRET, SSH_KEY } from "../../../packages/core/test/support/hosted.ts";
import { BRISK, instancesIn, isWrite, launchesOf, nodesOf, playKubelets, providerIDOf } from "../support/aws.ts";
import { startManager } from "../support/manager.ts";
import { newUser } from "../support/user.ts";

const keysFile = (id) => `[default]\naws_access_key_id = ${id}\naws_secret_access_key = secret\n`;

needs(
  "kubernetes",
  "moto",
  "validators",
)("hosted clusters", () => {
  let management, hosted, moto;
  beforeAll(async () => {
    [management, hosted, moto] = await Promise.all([startKubernetes(), startKubernetes(), startMoto()]);
    await management.request("POST", "/api/v1/namespaces", { metadata: { name: "teams" } });
  });
  afterAll(() => Promise.all([management?.stop(), hosted?.stop(), moto?.stop()]));

  const read = async (lab, path) => (await lab.request("GET", path)).body;

  test("a NodePool on AWS grows, rolls, takes new credentials, moves, and goes without touching the network", async () => {
    const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
    onTestFinished(() => aws.stop());
    const variables = { AWS_REGION: "us-east-1", AWS_AMI_ID: network.imageId, AWS_SUBNET_ID: network.subnets[0].id };
    const user = newUser({ env: { ...aws.env, ...BRISK, ...variables, KUBECONFIG: management.kubeconfig } });
    const files = {
      "control-plane-kubeconfig": hosted.kubeconfigFor("tenant"),
      credentials: keysFile("AKIAFIRST"),
      "pull-secret": PULL_SECRET,
      "ssh-key": SSH_KEY,
      ignition: '{"ignition":{"version":"3.2.0"}}',
    };
    const flags = Object.entries(files).map(([flag, content]) => `--${flag}=${user.save(flag, content)}`);
    const [{ stdout: generated }] = await Promise.all([
      user.ironherd("generate", "hosted-cluster", "red", "-i", "aws", "-n", "teams", ...flags),
      ...[management, hosted].map((lab) => user.ironherd("install", "--crds-only", "--kubeconfig", lab.kubeconfig)),
    ]);
    const first = await startManager(management, user);
    await management.kubectl(["apply", "-f", "-"], generated);
    playKubelets({ moto, aws, network, workload: hosted });

    const POOL = "/apis/ironherd.io/v1alpha1/namespaces/teams/nodepools/red-workers";
    const MACHINES = "/apis/cluster.x-k8s.io/v1beta2/namespaces/teams-red/machines";
    /** Once the pool has this many, and no others: the instances, which the Machines and Nodes agree with. */
    async function settled(lab, count) {
      const progress = async () => {
        const [{ metadata, status = {} }, { items }] = await Promise.all([read(lab, POOL), read(lab, MACHINES)]);
        return [
          metadata.generation - status.observedGeneration,
          status.readyReplicas,
          status.upToDateReplicas,
          items.length,
        ];
      };
      await expect.poll(progress, { interval: 200, timeout: 120_000 }).toEqual([0, count, count, count]);
      const [instances, { items }] = await Promise.all([instancesIn(moto, network), read(lab, MACHINES)]);
      expect(items.map(({ spec, status }) => [spec.providerID, status.nodeRef.name]).sort()).toEqual(
        instances.map((instance) => [providerIDOf(instance), instance.InstanceId]).sort(),
      );
      expect(await nodesOf(hosted)).toHaveLength(count);
      return instances;
    }
    const idsOf = (instances) => instances.map(providerIDOf).sort();
    const launches = () => launchesOf(aws);
    const scale = (lab, to) => lab.kubectl(["scale", "-n", "teams", "nodepool/red-workers", `--replicas=${to}`]);

    await settled(management, 0);
    await scale(management, 5);
    await settled(management, 5);
    const ignition = atob(launches()[0].params.get("UserData"));
    expect(JSON.parse(ignition).passwd.users).toEqual([{ name: "core", sshAuthorizedKeys: [SSH_KEY] }]);
    expect(await validateIgnition(ignition)).toBe("");

    const larger = generated.replace("m5.large", "m5.xlarge").replace(/ +replicas: 0\n/, "");
    const plan = await user.run(["plan", "-f", user.save("larger.yaml", larger)]);
    expect(plan.stdout).toMatch(/replace.* 5 |5 .*replace/i);
    await management.request("PATCH", POOL, {
      spec: {
        management: { replace: { rollingUpdate: { maxSurge: 3 } } },
        platform: { aws: { instanceType: "m5.xlarge" } },
      },
    });
    await expect.poll(() => launches().length).toBeGreaterThan(5);
    const rolled = await settled(management, 5);
    expect(rolled.map(({ InstanceType }) => InstanceType)).toEqual(Array(5).fill("m5.xlarge"));

    const stringData = { credentials: keysFile("AKIASECOND") };
    await management.request("PATCH", "/api/v1/namespaces/teams/secrets/red-credentials", { stringData });
    await expect
      .poll(async () => (await read(management, "/api/v1/namespaces/teams-red/secrets/red-credentials")).data)
      .toEqual({ credentials: btoa(stringData.credentials) });
    await scale(management, 6);
    const six = idsOf(await settled(management, 6));
    expect(six).toEqual(expect.arrayContaining(idsOf(rolled)));
    expect(launches().map(({ accessKeyId }) => accessKeyId)).toEqual([...Array(10).fill("AKIAFIRST"), "AKIASECOND"]);

    const second = await startManager(hosted, user);
    await user.ironherd("move", "--cluster=red", "-n", "teams", "--to-kubeconfig", hosted.kubeconfig);
    expect([idsOf(await settled(hosted, 6)), launches().length]).toEqual([six, 11]);
    expect([(await read(management, MACHINES)).items, (await read(management, POOL)).code]).toEqual([[], 404]);

    await user.ironherd("delete", "hostedcluster", "red", "-n", "teams", "--yes", "--kubeconfig", hosted.kubeconfig);
    expect([await instancesIn(moto, network), await nodesOf(hosted)]).toEqual([[], []]);
    expect((await read(hosted, "/api/v1/namespaces/teams-red/secrets")).items).toEqual([]);
    const written = new Set(aws.calls.map(({ action }) => action).filter(isWrite));
    // Only the instances of a batch are tagged afterwards.
    written.delete("CreateTags");
    expect(written).toEqual(new Set(["RunInstances", "TerminateInstances"]));
    expect(first.output.stderr + second.output.stderr).not.toContain('"level":"error"');
    await Promise.all([first.kill("SIGTERM"), second.kill("SIGTERM")]);
  });

  needs("shared")("OpenShift's own Infrastructure CRD", () => {
    test("the live cloud config follows its sources, and is what render prints offline", async () => {
      const user = newUser({ env: { KUBECONFIG: management.kubeconfig } });
      const crd = readFileSync(join(sharedFolder(), "upstream/crds/config.openshift.io_infrastructures.yaml"), "utf8");
      await management.kubectl(["create", "-f", "-"], crd);
      await management.kubectl(["wait", "--for=condition=Established", "crd/infrastructures.config.openshift.io"]);
      await user.ironherd("install", "--crds-only");
      const serviceEndpoints = [{ name: "ec2", url: "https://ec2.private.example" }];
      const infrastructure = {
        apiVersion: "config.openshift.io/v1",
        kind: "Infrastructure",
        metadata: { name: "cluster" },
        spec: { cloudConfig: { name: "own", key: "config" }, platformSpec: { type: "AWS" } },
        status: {
          infrastructureName: "red-x7k",
          platformStatus: { type: "AWS", aws: { region: "eu-west-1", serviceEndpoints } },
        },
      };
      const source = {
        apiVersion: "v1",
        kind: "ConfigMap",
        metadata: { namespace: "openshift-config", name: "own" },
        data: { config: "[Global]\nZone = a", "ca-bundle.pem": "certificates" },
      };
      const INFRASTRUCTURES = "/apis/config.openshift.io/v1/infrastructures";
      const SOURCES = "/api/v1/namespaces/openshift-config/configmaps";
      await management.request("POST", "/api/v1/namespaces", { metadata: { name: "openshift-config" } });
      await management.request("POST", SOURCES, source);
      await management.request("POST", INFRASTRUCTURES, infrastructure);
      const { status } = await management.request("PATCH", `${INFRASTRUCTURES}/cluster/status`, infrastructure);
      expect(status).toBe(200);
      const optIn = ["--provider", "cloud-config"];
      await startManager(management, user, optIn, optIn);

      const live = async () =>
        (await read(management, "/api/v1/namespaces/openshift-config-managed/configmaps/kube-cloud-config")).data;
      const file = user.save("manifests.yaml", [infrastructure, source]);
      const offline = JSON.parse((await user.ironherd("cloud-config", "render", "-f", file, "-o", "json")).stdout).data;
      await expect.poll(live).toEqual(offline);
      expect(offline).toEqual({
        "ca-bundle.pem": "certificates",
        "cloud.conf":
          '[Global]\nZone = a\n\n[ServiceOverride "0"]\n\tService = ec2\n\tRegion = eu-west-1\n\tURL = https://ec2.private.example\n\tSigningRegion = eu-west-1\n',
      });

      await management.request("PATCH", `${SOURCES}/own`, { data: { config: '[ServiceOverride "1"]' } });
      const warnings = async () =>
        (await read(management, "/api/v1/events?fieldSelector=involvedObject.kind=Infrastructure,type=Warning")).items;
      await expect.poll(warnings).toMatchObject([
        {
          message: expect.stringContaining("keep them in one place"),
          source: { component: expect.stringContaining("kube-cloud-config") },
        },
      ]);
      expect(await live()).toEqual(offline);
      await management.request("PATCH", `${SOURCES}/own`, { data: { config: "[Global]\nZone = b" } });
      await expect.poll(async () => (await live())["cloud.conf"]).toContain("Zone = b");
    });
  });
});
