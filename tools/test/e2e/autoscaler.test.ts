import { findOnPath, inSandbox, needs } from "@ironherd/tools";
import { describe, expect, onTestFinished, test } from "vitest";
import { nodesOf } from "../support/aws.ts";
import { sharedSite } from "../support/site.ts";

const program = findOnPath("cluster-autoscaler");
const SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group";

const withAutoscaler = program ? needs("kubernetes", "moto") : describe.skip;

withAutoscaler(`with the real cluster-autoscaler${program ? "" : " (skipped. It is not on PATH)"}`, () => {
  const newCluster = sharedSite();

  test("pending Pods grow a pool from zero, and an empty Node's own Machine is the one removed", async () => {
    const demo = await newCluster({ replicas: undefined });
    const { workload, management, user } = demo;
    demo.manifest.deployment.metadata.annotations = { [`${SIZE}-min-size`]: "0", [`${SIZE}-max-size`]: "5" };
    await demo.startManager();
    demo.playKubelets();
    await user.ironherd(...demo.up());
    expect(await demo.machines()).toEqual([]);

    const sandbox = await inSandbox("autoscaler", async (created) => created);
    onTestFinished(() => sandbox.close());
    const atOnce = [
      "scale-down-unneeded-time",
      "scale-down-delay-after-add",
      "node-delete-delay-after-taint",
      "unremovable-node-recheck-timeout",
    ];
    await sandbox.start({
      program,
      args: [
        "--cloud-provider=clusterapi",
        "--address=127.0.0.1:0",
        `--kubeconfig=${workload.kubeconfig}`,
        `--cloud-config=${management.kubeconfig}`,
        "--leader-elect=false",
        "--scan-interval=1s",
        "--kube-client-qps=200",
        "--kube-client-burst=200",
        ...atOnce.map((flag) => `--${flag}=3s`),
        "--v=1",
      ],
      ready: /Autoscaler loop triggered/,
    });

    // Each needs most of a t3.large. The test plays the scheduler, and the controller that untaints new Nodes.
    const pods = "/api/v1/namespaces/default/pods";
    await workload.request("POST", "/api/v1/namespaces/default/serviceaccounts", { metadata: { name: "default" } });
    for (const name of ["a", "b"]) {
      await workload.request("POST", pods, {
        metadata: { name },
        spec: { containers: [{ name, image: name, resources: { requests: { cpu: "1500m" } } }] },
      });
      await workload.request("PATCH", `${pods}/${name}/status`, {
        status: { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] },
      });
    }
    await expect
      .poll(async () => (await demo.machines()).map(({ status }) => status?.phase))
      .toEqual(["Running", "Running"]);
    const [first, second] = await demo.machines();
    for (const [name, { status }] of Object.entries({ a: first, b: second })) {
      await workload.request("POST", `${pods}/${name}/binding`, {
        metadata: { name },
        target: { name: status.nodeRef.name },
      });
    }
    const size = { cpu: "2", memory: "8Gi", pods: "110" };
    for (const { metadata } of await nodesOf(workload)) {
      await workload.request("PATCH", `/api/v1/nodes/${metadata.name}/status`, {
        status: { capacity: size, allocatable: size },
      });
      await workload.request("PATCH", `/api/v1/nodes/${metadata.name}`, { spec: { taints: null } });
    }

    // Left to itself, the pool would give up the first by name.
    await workload.request("DELETE", `${pods}/b?gracePeriodSeconds=0`);
    await expect
      .poll(async () => (await demo.machines()).map(({ metadata }) => metadata.name))
      .toEqual([first.metadata.name]);
    expect(await demo.instances()).toEqual([first.spec.providerID]);
  });
});
