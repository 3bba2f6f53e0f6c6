// The tests play the kubelets, and the controller that keeps disruption budgets up to date.

import { isTrue, Machine, openStore } from "@ironherd/core";
import { needs } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { sharedSite } from "../support/site.ts";

needs("kubernetes", "moto")("day two on real services", () => {
  const newCluster = sharedSite();

  async function runningCluster(replicas, edit = (_manifest) => {}) {
    const demo = await newCluster({ replicas });
    const { workload, namespace } = demo;
    edit(demo.manifest);
    await demo.startManager();
    demo.playKubelets();
    await demo.user.ironherd(...demo.up());

    const create = async (path, body) => {
      const reply = await workload.request("POST", path, body);
      if (reply.status !== 201) throw new Error(JSON.stringify(reply.body));
      return reply.body;
    };
    const pods = `/api/v1/namespaces/${namespace}/pods`;
    await create("/api/v1/namespaces", { metadata: { name: namespace, labels: { tier: "apps" } } });
    await create(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: "default" } });
    return {
      ...demo,
      create,
      async runPod(name, { status: { nodeRef } }, metadata = {}) {
        await create(pods, {
          metadata: { name, ...metadata },
          spec: { nodeName: nodeRef.name, containers: [{ name, image: name }] },
        });
        await workload.request("PATCH", `${pods}/${name}/status`, {
          status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] },
        });
      },
      evicted: async () =>
        (await workload.request("GET", pods)).body.items
          .filter(({ metadata }) => metadata.deletionTimestamp)
          .map(({ metadata }) => metadata.name),
      stopPod: (name) => workload.request("DELETE", `${pods}/${name}?gracePeriodSeconds=0`),
      completePod: (name) => workload.request("PATCH", `${pods}/${name}/status`, { status: { phase: "Succeeded" } }),
      setNodeStatus: ({ status: { nodeRef } }, status) =>
        workload.request("PATCH", `/api/v1/nodes/${nodeRef.name}/status`, { status }),
      remove: ({ metadata }) => demo.management.request("DELETE", demo.path(`machines/${metadata.name}`)),
      tree: async () => (await demo.user.ironherd("describe", "cluster", "demo")).stdout,
    };
  }

  /** A budget over the Pods labelled app=db. The result sets how many disruptions it allows. */
  async function budget({ workload, namespace, create }) {
    const path = `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;
    await create(path, {
      metadata: { name: "db-quorum" },
      spec: { minAvailable: 1, selector: { matchLabels: { app: "db" } } },
    });
    const allow = (disruptionsAllowed) =>
      workload.request("PATCH", `${path}/db-quorum/status`, {
        status: {
          observedGeneration: 1,
          disruptionsAllowed,
          currentHealthy: 1 + disruptionsAllowed,
          desiredHealthy: 1,
          expectedPods: 2,
        },
      });
    await allow(0);
    return allow;
  }

  test("a rollout of 20 never leaves its bounds, as seen in the watch stream", async () => {
    const demo = await runningCluster(
      20,
      ({ deployment }) =>
        (deployment.spec.rollout = {
          strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: "25%", maxUnavailable: 2 } },
        }),
    );
    const store = await openStore({ home: "kubernetes", kubeconfigs: [demo.management.kubeconfig] });
    onTestFinished(() => store.close());
    const { items, resourceVersion } = await store.list(Machine, { namespace: demo.namespace });

    const { template, deployment } = demo.manifest;
    template.spec.template.spec.instanceType = "m5.large";
    deployment.spec.template.spec.infrastructureRef.name = template.metadata.name = "demo-larger";
    const rollout = demo.user.run(demo.up());

    const present = new Map(items.map((machine) => [machine.metadata.name, machine]));
    const seen = { most: 0, leastAvailable: Infinity };
    for await (const { type, object } of store.watch(Machine, { namespace: demo.namespace, resourceVersion })) {
      if (type === "applied") present.set(object.metadata.name, object);
      if (type === "deleted") present.delete(object.metadata.name);
      const available = [...present.values()].filter(
        (machine) => isTrue(machine, "Available") && !machine.metadata.deletionTimestamp,
      );
      Object.assign(seen, {
        most: Math.max(seen.most, present.size),
        leastAvailable: Math.min(seen.leastAvailable, available.length),
      });
      if (available.length === 20 && items.every(({ metadata }) => !present.has(metadata.name))) break;
    }
    expect(await rollout).toMatchObject({ code: 0, stderr: expect.stringContaining("20 Machines, 25 at the peak") });
    expect(seen.most).toBeLessThanOrEqual(25);
    expect(seen.leastAvailable).toBeGreaterThanOrEqual(18);
    expect([(await demo.instances()).length, demo.launches()]).toEqual([20, 40]);
  });

  test("a drain goes by rules, budgets and volumes, and describe says what it waits for", async () => {
    const demo = await runningCluster(1, (manifest) => {
      const pods = [
        { selector: { matchLabels: { app: "storage" } }, namespaceSelector: { matchLabels: { tier: "apps" } } },
      ];
      manifest.rule = {
        apiVersion: "cluster.x-k8s.io/v1beta2",
        kind: "MachineDrainRule",
        metadata: { name: "storage-last" },
        spec: { drain: { behavior: "Drain", order: 10 }, pods },
      };
    });
    const [machine] = await demo.machines();
    const allow = await budget(demo);
    const agent = {
      selector: { matchLabels: { app: "agent" } },
      template: { metadata: { labels: { app: "agent" } }, spec: { containers: [{ name: "a", image: "a" }] } },
    };
    const { metadata } = await demo.create(`/apis/apps/v1/namespaces/${demo.namespace}/daemonsets`, {
      metadata: { name: "agent" },
      spec: agent,
    });
    await demo.runPod("agent", machine, {
      ownerReferences: [
        { apiVersion: "apps/v1", kind: "DaemonSet", name: "agent", uid: metadata.uid, controller: true },
      ],
    });
    await demo.runPod("skipped", machine, { labels: { "cluster.x-k8s.io/drain": "skip" } });
    await demo.runPod("job", machine, { labels: { "cluster.x-k8s.io/drain": "wait-completed" } });
    for (const app of ["web", "db", "storage"]) await demo.runPod(app, machine, { labels: { app } });
    await demo.setNodeStatus(machine, { volumesAttached: [{ name: "kubernetes.io/csi/ebs^vol-1", devicePath: "" }] });

    await demo.remove(machine);
    await expect
      .poll(demo.tree)
      .toMatch(
        new RegExp(`Pod ${demo.namespace}/db cannot be evicted: The disruption budget db-quorum needs 1 healthy pods`),
      );
    expect(await demo.evicted()).toEqual(["web"]);
    expect(
      (await demo.workload.request("GET", `/api/v1/nodes/${machine.status.nodeRef.name}`)).body.spec.unschedulable,
    ).toBe(true);

    await allow(1);
    await expect.poll(demo.evicted).toEqual(["db", "web"]);
    await Promise.all([demo.stopPod("db"), demo.stopPod("web"), demo.completePod("job")]);
    await expect.poll(demo.evicted).toEqual(["storage"]);
    await demo.stopPod("storage");
    await expect.poll(demo.tree).toContain("to detach kubernetes.io/csi/ebs^vol-1");
    expect([await demo.instances(), await demo.evicted()]).toEqual([[machine.spec.providerID], []]);

    await demo.setNodeStatus(machine, { volumesAttached: null });
    await expect.poll(demo.instances, { interval: 300 }).not.toContain(machine.spec.providerID);
  });

  test("a dead Node whose Pod has no budget left names both, until the drain's timeout", async () => {
    const demo = await runningCluster(1);
    const [machine] = await demo.machines();
    await budget(demo);
    await demo.runPod("db", machine, { labels: { app: "db" } });
    await demo.setNodeStatus(machine, { conditions: [{ type: "Ready", status: "Unknown" }] });
    await demo.remove(machine);
    await expect.poll(demo.tree).toMatch(/Pod .*\/db cannot be evicted: The disruption budget db-quorum/);

    demo.manifest.deployment.spec.template.spec.deletion = { nodeDrainTimeoutSeconds: 1 };
    await demo.user.ironherd(...demo.up());
    expect(await demo.instances()).not.toContain(machine.spec.providerID);
    expect(await demo.evicted()).toEqual([]);
  });

  test("an unhealthy Node is replaced once, and a Node without a Machine is only reported", async () => {
    const demo = await runningCluster(3, (manifest) => {
      const spec = {
        clusterName: "demo",
        selector: {},
        maxUnhealthy: 1,
        unhealthyConditions: [{ type: "Ready", status: "False", timeout: "1s" }],
      };
      manifest.check = {
        apiVersion: "cluster.x-k8s.io/v1beta1",
        kind: "MachineHealthCheck",
        metadata: { name: "nodes" },
        spec,
      };
    });
    const [sick, ...well] = await demo.machines();
    await demo.create("/api/v1/nodes", { metadata: { name: "stray" } });
    await demo.setNodeStatus(sick, {
      conditions: [{ type: "Ready", status: "False", lastTransitionTime: new Date().toISOString() }],
    });
    await expect.poll(demo.launches).toBe(4);
    await expect
      .poll(() => demo.management.kubectl(["get", "mhc", "-n", demo.namespace, "--no-headers"]), { interval: 300 })
      .toMatch(/nodes +demo +3 +3/);

    const instances = await demo.instances();
    expect([instances.length, demo.launches()]).toEqual([3, 4]);
    expect(instances).toEqual(expect.arrayContaining(well.map(({ spec }) => spec.providerID)));
    expect((await demo.user.ironherd("orphans")).stdout).toMatch(/Node +stray +test-\d+\/demo +has no Machine/);
  });
});
