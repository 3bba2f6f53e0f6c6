// `npm run example:aws`: the commands of docs/aws.md against moto, an AWS emulator, which this starts on loopback.
// Nothing boots there, so the cluster stops at its first control-plane machine.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { ensureServices, services, startMoto } from "@ironherd/tools";

const CLI = fileURLToPath(new URL("../packages/cli/bin/ironherd.js", import.meta.url));

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
await ensureServices({ wanted: [services.moto] });
const moto = await startMoto();
const folder = await mkdtemp(join(tmpdir(), "ironherd-example-"));
const env = { PATH: process.env.PATH, HOME: folder, ...moto.env, IRONHERD_AWS_POLL_SECONDS: "0.5" };

async function ironherd(command, input = "") {
  console.log(`\n$ ironherd ${command}`);
  const child = spawn(process.execPath, [CLI, ...command.split(" ")], { env, stdio: ["pipe", "pipe", "inherit"] });
  child.stdin.end(input);
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (code !== 0) throw new Error(`ironherd ${command} exited with ${code}`);
  return output;
}

/** The balancer's DNS name is moto's invention. With this, the engine knocks at moto instead of looking it up. */
const kubeconfig = {
  "current-context": "demo",
  contexts: [{ name: "demo", context: { cluster: "demo", user: "demo" } }],
  clusters: [{ name: "demo", cluster: { server: moto.url.replace("http:", "https:") } }],
  users: [{ name: "demo", user: { token: "none" } }],
};
const secret = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "demo-kubeconfig" },
  stringData: { value: JSON.stringify(kubeconfig) },
};

try {
  await moto.createInstanceProfile("control-plane.cluster-api-provider-aws.sigs.k8s.io");
  const before = await moto.holdings();
  const manifest = await ironherd("generate cluster demo -i aws --kubernetes-version v1.34.0 --worker-machine-count 0");
  console.log(await ironherd("doctor -f -", manifest));
  console.log(await ironherd("up -f - --wait-for provisioned", `${JSON.stringify(secret)}\n---\n${manifest}`));
  console.log(await ironherd("get awsclusters -o wide"));

  const kinds = (await moto.holdings()).filter((line) => !before.includes(line)).map((line) => line.split(" ")[0]);
  console.log("The account has gained:");
  for (const kind of new Set(kinds)) console.log(`  ${kind.padEnd(18)}${kinds.filter((one) => one === kind).length}`);

  await ironherd("delete cluster demo --yes");
  const after = await moto.holdings();
  if (after.join() !== before.join()) throw new Error(`The account now holds:\n${after.join("\n")}`);
  console.log("\nThe account holds exactly what it held before.");
} finally {
  await Promise.all([moto.stop(), rm(folder, { recursive: true })]);
}
