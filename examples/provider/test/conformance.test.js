import { test } from "node:test";
import { conformance } from "@ironherd/core/testing";
import provider from "../dist/index.js";
import { startCloud } from "./cloud.js";

async function open() {
  const { servers, env, stop } = await startCloud();
  return { env, machineSpec: { size: "large" }, instances: async () => [...servers.keys()], close: stop };
}

for (const { name, run } of conformance({ provider, open })) await test(name, run);
