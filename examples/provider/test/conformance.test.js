import { test } from "node:test";
import { conformance } from "@ironherd/core/testing";
import provider from "../dist/index.js";
import { startCloud } from "./cloud.js";

async function open() {
  const { servers, balancers, env, stop } = await startCloud();
  const infra = {
    apiVersion: "infrastructure.cluster.x-k8s.io/v1alpha1",
    kind: "AcmeCluster",
    metadata: { name: "a" },
    spec: {},
  };
  return {
    env,
    objects: [infra],
    machineSpec: { size: "large" },
    instances: async () => [...servers.keys()],
    resources: async () => [...balancers.keys()],
    close: stop,
  };
}

for (const { name, run } of conformance({ provider, open })) await test(name, run);
