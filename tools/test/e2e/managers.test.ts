// Who acts, what it costs, and what a crash leaves.

import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { eventually, needs, repositoryFolder } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { isWrite } from "../../src/kubernetes/audit.ts";
import { sharedSite } from "../support/site.ts";

needs("kubernetes", "moto")("on real services", () => {
  const newCluster = sharedSite();

  async function expectOneInstanceEach(demo, replicas) {
    const providerIDs = (await demo.machines()).map(({ spec }) => spec.providerID).sort();
    expect(providerIDs).toHaveLength(replicas);
    expect(await demo.instances()).toEqual(providerIDs);
    // The engine would also mend a twin, and there must never have been one.
    expect(demo.aws.calls.filter(({ action }) => action === "TerminateInstances")).toEqual([]);
  }

  test("provisioning 100 Machines takes at most 10 API writes and 1.5 EC2 calls for each, and their joining 4 writes", async () => {
    const demo = await newCluster({ replicas: 100, env: { IRONHERD_AWS_LAUNCHES_PER_SECOND: "20" } });
    const { length: earlier } = await demo.management.requestsBy("manager");
    await demo.user.ironherd(...demo.up("--wait-for=provisioned"));
    const requests = (await demo.management.requestsBy("manager")).slice(earlier);
    const writes = requests.filter(isWrite);
    await expectOneInstanceEach(demo, 100);
    console.log(`For each Machine: ${writes.length / 100} API writes and ${demo.aws.calls.length / 100} AWS calls`);
    expect(writes.length / 100).toBeGreaterThan(5);
    expect(writes.length / 100).toBeLessThanOrEqual(10);
    expect(demo.aws.calls.length / 100).toBeLessThanOrEqual(1.5);
    // Nothing but the one kubeconfig is watched among the Secrets.
    expect(
      new Set(
        requests.filter(({ verb, resource }) => verb !== "get" && resource === "secrets").map(({ name }) => name),
      ),
    ).not.toContain(undefined);

    const counts = async () => {
      const both = [demo.management.requestsBy("manager"), demo.workload.requestsBy("tenant")];
      return (await Promise.all(both)).flat().filter(isWrite).length;
    };
    const before = await counts();
    demo.playKubelets();
    await demo.user.ironherd("rollout", "status", "machinedeployment/demo-workers");
    const joining = (await counts()) - before;
    expect(joining).toBeGreaterThanOrEqual(200);
    expect(joining).toBeLessThanOrEqual(400);
    await demo.workload.request("DELETE", "/api/v1/nodes");
  });

  test.for([{ embedded: false }, { embedded: true }])(
    "kill -9 at random moments of a scale-up by single launches leaves one instance for each Machine (%j)",
    async ({ embedded }) => {
      const replicas = 24;
      const demo = await newCluster({
        replicas,
        embedded,
        env: { IRONHERD_AWS_LAUNCHES_PER_SECOND: "25", IRONHERD_AWS_POLL_SECONDS: "0.5", IRONHERD_AWS_BATCH_SIZE: "1" },
      });
      // Until the last run no search finds anything, so only the record and the client token prevent a twin.
      const reveal = demo.aws.hideNewInstances();
      const delays = Array.from({ length: 5 }, () => Math.floor(Math.random() * 400));
      for (const [round, delayMs] of delays.entries()) {
        // A launch that is held keeps the work unfinished, so every round has one to make.
        const held = demo.aws.holdNext("RunInstances", round % 2 === 0 ? "before" : "after");
        const up = demo.user.start(demo.up("--wait-for=provisioned"));
        // The first kill falls among the first objects, and the others among the launches.
        await (round === 0 ? eventually("the first write", () => up.output.stdout) : held.reached);
        // No wait for anything: this is the random moment.
        await setTimeout(delayMs);
        await up.kill("SIGKILL");
        held.release();
        await demo.expireLease();
      }
      reveal();
      await demo.user.ironherd(...demo.up("--wait-for=provisioned"));
      await expectOneInstanceEach(demo, replicas).catch((error) =>
        Promise.reject(new Error(`killed after ${delays.join(", ")} ms`, { cause: error })),
      );
    },
  );

  test("when the leader is killed with a launch in flight, the standby takes over and finishes", async () => {
    const demo = await newCluster({ replicas: 5 });
    const leader = await demo.startManager("--lease-seconds=10");
    const standby = await demo.startManager();
    const held = demo.aws.holdNext("RunInstances", "after");
    const up = demo.user.start(demo.up("--wait-for=provisioned"));
    await held.reached;
    await expect.poll(() => up.output.stderr).toContain("Watching only");
    expect(standby.output.stderr).not.toContain("leading");
    await up.kill("SIGINT");
    await leader.kill("SIGKILL");
    held.release();
    await expect.poll(async () => (await demo.machines()).filter(({ spec }) => spec.providerID)).toHaveLength(5);
    await expectOneInstanceEach(demo, 5);
  });

  test.for([{ "app.kubernetes.io/name": "ironherd" }, { "cluster.x-k8s.io/provider": "cluster-api" }])(
    "where a manager labelled %j is installed and down, up only watches",
    async (labels) => {
      const demo = await newCluster({ replicas: 1 });
      const deployments = "/apis/apps/v1/namespaces/default/deployments";
      const template = { metadata: { labels }, spec: { containers: [{ name: "manager", image: "manager" }] } };
      await demo.management.request("POST", deployments, {
        metadata: { name: "manager", labels },
        spec: { replicas: 0, selector: { matchLabels: labels }, template },
      });
      onTestFinished(() => demo.management.request("DELETE", `${deployments}/manager`));

      const { code, stderr } = await demo.user.run(demo.up("--timeout=2s"));
      expect([code, await demo.machines(), demo.aws.calls]).toEqual([1, [], []]);
      expect(stderr).toContain("Watching only: the manager here is Deployment default/manager");
    },
  );

  test("examples/aws.yaml runs as the manual says", async () => {
    const { user, network, instances } = await newCluster({ replicas: 0, embedded: true });
    const env = {
      CLUSTER_NAME: "demo",
      SUBNET_ID: network.subnets[0].id,
      SECURITY_GROUP_ID: network.securityGroupId,
      AMI_ID: network.imageId,
      API_SERVER_HOST: "127.0.0.1",
      BOOTSTRAP_DATA_BASE64: btoa("#cloud-config"),
    };
    const up = ["up", "-f", join(repositoryFolder, "examples/aws.yaml"), "--substitute", "--wait-for", "provisioned"];
    expect(await user.run(up, { env })).toMatchObject({ code: 0, stderr: expect.not.stringContaining("arning") });
    expect(await instances()).toHaveLength(2);
  });

  test("the API server's own objections stop up before it writes anything", async () => {
    const demo = await newCluster({ replicas: 1 });
    demo.manifest.service = { apiVersion: "v1", kind: "Service", metadata: { name: "web" }, spec: { prots: [] } };
    expect(await demo.user.run(demo.up())).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/demo.yaml:\d+: Service web is refused by the API server: .*prots/),
    });
    expect((await demo.management.request("GET", `/api/v1/namespaces/${demo.namespace}`)).status).toBe(404);
  });

  test("our CRDs keep unknown fields, hold what cannot change, and leave others' CRDs alone", async () => {
    const demo = await newCluster({ replicas: 0 });
    await demo.user.ironherd(...demo.up("--no-wait"));
    const patch = (spec) => demo.management.request("PATCH", demo.path("machinedeployments/demo-workers"), { spec });
    expect((await patch({ template: { spec: { future: 1 } } })).body.spec.template.spec.future).toBe(1);
    expect((await patch({ clusterName: "other" })).body.message).toContain("clusterName cannot be changed");
    expect((await patch({ replicas: -1 })).status).toBe(422);

    await demo.management.kubectl([
      "label",
      "crd",
      "machinedrainrules.cluster.x-k8s.io",
      "app.kubernetes.io/managed-by-",
    ]);
    const results = JSON.parse((await demo.user.ironherd("install", "--crds-only", "-o", "json")).stdout);
    expect(results.filter(({ result }) => result !== "unchanged")).toEqual([
      { name: "machinedrainrules.cluster.x-k8s.io", result: "foreign" },
    ]);
  });

  test("a kubeconfig that runs a command is refused, a changed one reconnects, and deletion needs none", async () => {
    const demo = await newCluster({ replicas: 1 });
    const good = demo.manifest.kubeconfig.stringData.value;
    const setKubeconfig = (value) =>
      demo.management.request("PATCH", `/api/v1/namespaces/${demo.namespace}/secrets/demo-kubeconfig`, {
        stringData: { value },
      });
    const tree = async () => (await demo.user.ironherd("describe", "cluster", "demo")).stdout;
    demo.manifest.kubeconfig.stringData.value = good.replace(/token: .*/, "exec: {command: touch}");
    await demo.startManager();
    demo.playKubelets();
    await demo.user.ironherd(...demo.up("--wait-for=provisioned"));
    await expect.poll(tree).toContain('the Secret demo-kubeconfig cannot be used: it uses "exec"');

    await setKubeconfig(good);
    await expect.poll(async () => (await demo.machines())[0].status.phase).toBe("Running");
    await setKubeconfig(good.replace(/token: .*/, "token: revoked"));
    await expect.poll(tree).toMatch(/Running +Cannot see the cluster's Nodes: Unauthorized/);
    await demo.user.ironherd("delete", "cluster", "demo", "--yes");
    expect(await demo.instances()).toEqual([]);
  });
});
