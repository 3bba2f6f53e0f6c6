// `npm run example:openstack`: examples/openstack.yaml from creation to deletion, on the lab.

import { deepStrictEqual } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repositoryFolder } from "../folders.ts";
import { labObstacle, startOpenStackLab } from "./lab.ts";
import { newLabProject } from "./project.ts";

const COMMANDS = [
  "doctor -f examples/openstack.yaml --substitute",
  "up -f examples/openstack.yaml --substitute --wait-for provisioned",
  "scale machinedeployment/demo-workers --replicas 3",
  "get openstackmachines",
  "delete cluster demo --yes",
];

async function runOn(folder: string, state: string): Promise<void> {
  const project = await newLabProject(folder);
  const env = { PATH: process.env.PATH, HOME: state, IRONHERD_OPENSTACK_SETTLE_SECONDS: "5", ...project.variables };
  try {
    const before = await project.listing();
    for (const command of COMMANDS) {
      console.log(`\n$ ironherd ${command}`);
      const args = ["packages/cli/bin/ironherd.js", ...command.split(" "), "--state", state];
      const [code] = (await once(
        spawn(process.execPath, args, { cwd: repositoryFolder, env, stdio: "inherit" }),
        "exit",
      )) as [number];
      if (code !== 0) throw new Error(`ironherd ${command} exited ${code}`);
    }
    deepStrictEqual(await project.listing(), before);
    console.log("\nThe openstack client lists exactly what the project held before.");
  } finally {
    await project.stop();
  }
}

const obstacle = labObstacle();
if (obstacle) {
  console.error(obstacle);
  process.exit(1);
}
const lab = await startOpenStackLab();
const state = mkdtempSync(join(tmpdir(), "ironherd-example-"));
await runOn(lab.folder, state).finally(() => {
  rmSync(state, { recursive: true, force: true });
  return lab.stop();
});
