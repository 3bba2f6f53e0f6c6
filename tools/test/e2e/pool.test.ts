import { join } from "node:path";
import { needs, startKubernetes, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { awsCluster, BRISK, instancesIn, nodesOf, playKubelets, providerIDOf } from "../support/aws.ts";
import { startManager } from "../support/manager.ts";
import { newUser } from "../support/user.ts";

const UPSTREAM_CRDS = [
  ...["clusters", "machines", "machinesets", "machinedeployments"].map((plural) => `cluster.x-k8s.io_${plural}`),
  ...["awsclusters", "awsmachines", "awsmachinetemplates"].map((plural) => `infrastructure.cluster.x-k8s.io_${plural}`),
];

const SIZES = process.env.IRONHERD_FULL ? [50, 10] : [15, 5];

needs("kubernetes", "moto")(`a pool of EC2 instances goes 0 -> ${SIZES.join(" -> ")} -> deleted`, () => {
  let moto, aws, workload;
  beforeAll(async () => {
    [moto, workload] = await Promise.all([startMoto(), startKubernetes()]);
    aws = await startStrictAws(moto);
  });
  afterAll(() => Promise.all([aws?.stop(), moto?.stop(), workload?.stop()]));

  /** `scale` returns once the pool has been told; the rest is the same wherever the objects live. */
  async function lifeOfAPool(user, scale) {
    const network = await moto.createNetwork();
    const manifest = awsCluster({ name: "demo", network, replicas: 0, kubeconfig: workload.kubeconfigFor("tenant") });
    playKubelets({ moto, aws, network, workload });
    await user.ironherd("up", "-f", user.save("demo.yaml", Object.values(manifest)));
    expect(await instancesIn(moto, network)).toEqual([]);

    for (const replicas of SIZES) {
      await scale(replicas);
      const machines = await user.list("machines");
      const nodes = await nodesOf(workload);
      expect(machines.map(({ status }) => status.phase)).toEqual(Array(replicas).fill("Running"));
      expect(machines.map(({ spec }) => spec.providerID).sort()).toEqual(
        (await instancesIn(moto, network)).map(providerIDOf).sort(),
      );
      expect(
        nodes.map(({ metadata }) => [metadata.name, metadata.annotations["cluster.x-k8s.io/machine"]]).sort(),
      ).toEqual(machines.map(({ metadata, status }) => [status.nodeRef.name, metadata.name]).sort());
      expect(
        nodes.flatMap(({ spec }) => spec.taints ?? []).filter(({ key }) => key.endsWith("/uninitialized")),
      ).toEqual([]);
    }

    await user.ironherd("delete", "machinedeployment", "demo-workers", "--yes");
    expect(await instancesIn(moto, network)).toEqual([]);
    expect(await nodesOf(workload)).toEqual([]);
    await user.ironherd("delete", "cluster", "demo", "--yes");
    for (const kind of ["machinesets", "machines", "awsmachines", "awsclusters"])
      expect(await user.list(kind)).toEqual([]);
  }

  async function onKubernetes(installCrds) {
    const management = await startKubernetes();
    onTestFinished(() => management.stop());
    const user = newUser({ env: { ...aws.env, ...BRISK, KUBECONFIG: management.kubeconfig } });
    await installCrds(management, user);
    const manager = await startManager(management, user);

    await lifeOfAPool(user, async (replicas) => {
      await management.kubectl(["scale", "machinedeployment/demo-workers", `--replicas=${replicas}`]);
      const table = async () =>
        (await management.kubectl(["get", "md", "--no-headers"])).split(/\s+/).slice(2, 9).join(" ");
      await expect.poll(table, { interval: 500, timeout: 150_000 }).toBe(`True ${`${replicas} `.repeat(5)}Running`);
      const [header, ...rows] = (await management.kubectl(["get", "machines"])).trim().split("\n");
      expect(header).toMatch(/^NAME +CLUSTER +NODE NAME +FAILURE DOMAIN +READY +AVAILABLE +UP-TO-DATE +PHASE +AGE/);
      expect(rows.filter((row) => /demo +i-\w+ .*True +True +True +Running/.test(row))).toHaveLength(replicas);
    });

    const { code, stderr } = await manager.kill("SIGTERM");
    expect(code).toBe(0);
    expect(stderr.split("\n").filter((line) => /"level":"(warn|error)"|canary/.test(line))).toEqual([]);
  }

  test(
    "on a real API server, with kubectl",
    () => onKubernetes((_, user) => user.ironherd("install", "--crds-only")),
    300_000,
  );

  needs("shared")("with upstream's CRDs", () => {
    test(
      "in place of ours",
      () => onKubernetes((management) => management.installUpstreamCrds(UPSTREAM_CRDS)),
      300_000,
    );
  });

  test("on the embedded store, with no manager but the commands themselves", async () => {
    const user = newUser({ env: { ...aws.env, ...BRISK } });
    await lifeOfAPool(user, (replicas) =>
      user.ironherd("scale", "md/demo-workers", `--replicas=${replicas}`, "--wait-for=ready"),
    );
    expect((await user.ironherd("get", "clusters")).stderr).toContain(join(user.home, ".local/state/ironherd"));
  });
});
