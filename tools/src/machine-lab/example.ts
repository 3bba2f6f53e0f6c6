// `npm run example:cluster`: examples/cluster.yaml on the lab. The cluster stays up afterwards.

import { writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { eventually } from "../eventually.ts";
import { repositoryFolder } from "../folders.ts";
import { messageOf } from "../message-of.ts";
import { installMachineLab, showing } from "./install.ts";
import { LAB_PROVIDER, listMachines, machineLab, SCRIPT } from "./lab.ts";

const CLI = [process.execPath, "packages/cli/bin/ironherd.js"];
const lab = relative(repositoryFolder, SCRIPT);

async function bringUp(): Promise<void> {
  await machineLab("start");
  const folder = relative(repositoryFolder, await machineLab("folder"));
  const flags = ["--state", folder, "--provider", LAB_PROVIDER];
  const up = ["up", "-f", "examples/cluster.yaml", ...flags];
  console.log(`\n$ ironherd ${up.join(" ")}`);
  if ((await showing("run", ...CLI, ...up)) !== 0) throw new Error("The cluster did not come up.");
  await writeFile(join(folder, "kubeconfig"), await machineLab("run", ...CLI, "kubeconfig", "demo", ...flags));

  const url = `http://${(await listMachines())[0]?.address}:30080`;
  const ask = () => machineLab("run", "curl", "--silent", "--fail", "--max-time", "5", url);
  const answer = await eventually("a Pod to answer", ask, { timeoutMs: 300_000, intervalMs: 1_000 });
  console.log(`\n$ kubectl get nodes,pods\n${await machineLab("run", "kubectl", "get", "nodes,pods")}`);
  console.log(`\n$ curl ${url}\n${answer}`);
  console.log(`
The cluster is on a network of its own. To reach it, put "${lab} run" before a command, as root:
  ${lab} run kubectl get pods --all-namespaces
  ${lab} run curl ${url}
  ${lab} run npx ironherd scale md/demo-workers --replicas 2 ${flags.join(" ")}`);
}

function report(error: unknown): void {
  console.error(messageOf(error));
  process.exitCode = 1;
}

process.chdir(repositoryFolder);
await installMachineLab().then(async () => {
  await bringUp().catch(report);
  console.log(`\nTo remove the cluster and its network:\n  ${lab} stop`);
}, report);
