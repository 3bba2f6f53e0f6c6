// Runs baremetal.yaml on three simulated servers, on loopback and in a store that is thrown away.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startRedfish } from "../tools/dist/baremetal/redfish/simulator.js";

const root = join(import.meta.dirname, "..");
const state = mkdtempSync(join(tmpdir(), "ironherd-example-"));
const lab = await startRedfish({ systems: 3 });
const env = {
  ...process.env,
  ...Object.fromEntries(lab.servers.map((server) => [`BMC_${server.index}`, lab.addressOf(server)])),
  BMC_USERNAME: lab.username,
  BMC_PASSWORD: lab.password,
  IRONHERD_BAREMETAL_DRIVER: "builtin",
  IRONHERD_BAREMETAL_DATA_LISTEN: "127.0.0.1:0",
  IRONHERD_BAREMETAL_DATA_URL: "",
};

async function ironherd(command) {
  console.log(`\n$ ironherd ${command}`);
  const args = ["packages/cli/bin/ironherd.js", ...command.split(" "), "--state", state];
  const [code] = await once(spawn(process.execPath, args, { cwd: root, env, stdio: "inherit" }), "close");
  if (code !== 0) throw new Error(`ironherd ${command} failed`);
}

try {
  // A simulated server runs no kubelet, so the Machines get as far as their provider IDs.
  await ironherd("up -f examples/baremetal.yaml --substitute --wait-for provisioned --timeout 2m");
  for (const { id, boots } of lab.servers)
    for (const { from, images } of boots) console.log(`${id} booted from ${from}, with ${images.join(" and ")}`);
  await ironherd("get baremetalhosts");
  await ironherd("get metal3machines");
  await ironherd("delete cluster metal --yes --timeout 2m");
  console.log(lab.servers.map(({ id, power }) => `${id} is ${power}`).join(", "));
} finally {
  await lab.stop();
  rmSync(state, { recursive: true, force: true });
}
