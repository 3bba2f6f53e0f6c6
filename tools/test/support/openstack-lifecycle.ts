import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loseReply, repositoryFolder, sharedFolder, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished } from "vitest";
import { playServers } from "./control-plane.ts";
import { object } from "./kubeadm.ts";
import { BRISK, labProject } from "./openstack-lab.ts";
import { newUser } from "./user.ts";

/** Upstream's where the shared folder is there, and otherwise our own of the same shape. */
export function templateLike(upstream, own) {
  const shared = sharedFolder();
  return shared
    ? { title: `upstream's ${upstream}`, file: join(shared, "upstream/templates", upstream) }
    : {
        title: `our ${own} (upstream's is skipped: no shared folder)`,
        file: join(repositoryFolder, "packages/provider-openstack/templates", own),
      };
}

/** Does the guests' part for every server that Nova has accepted: a Node, and for the control plane an etcd member. */
export function playGuests(project, workload) {
  const servers = () =>
    project.calls
      .filter(({ line, reply }) => line === "POST compute/v2.1/servers" && reply?.status === 202)
      .map(({ body: { server }, reply }) => ({
        name: server.name,
        providerID: `openstack:///${reply.body.server.id}`,
        userData: Buffer.from(server.user_data, "base64").toString(),
      }));
  const isControlPlane = ({ userData }) => userData.includes("/etcd/ca.key");
  const registered = new Set();
  function instances() {
    for (const { name, providerID } of servers().filter((one) => !isControlPlane(one) && !registered.has(one.name))) {
      registered.add(name);
      const status = { conditions: [{ type: "Ready", status: "True" }] };
      void workload.request("POST", "/api/v1/nodes", { metadata: { name }, spec: { providerID }, status });
    }
    return servers().filter(isControlPlane);
  }
  return playServers({ instances }, workload);
}

/** Runs a command to its end, killing it whenever one of the calls has just taken effect. Resolves with the kills. */
async function despiteKills(project, start, calls) {
  let [command, kills] = [await start(), 0];
  const fatal = async (forward) => void (await forward(), await command.kill());
  for (const pattern of calls) project.inject(pattern, fatal);
  for (; (await command.ended).code === null; kills++) command = await start();
  const { code, stderr } = await command.ended;
  if (code !== 0) throw new Error(`ironherd exited ${code}\n${stderr.slice(-3_000)}`);
  return kills;
}

/**
 * Creates, scales, moves and deletes a template's cluster with the CLI, while replies are lost and managers killed.
 * It moves to another embedded store or, with `pivot`, into its own API server.
 */
export async function liveAndDie(file, { controlPlanes, pivot = false, creation, deletion, whileUp }) {
  const [project, workload] = await Promise.all([labProject(), startKubernetes()]);
  onTestFinished(() => workload.stop());
  const before = await project.listing();
  const counts = { CONTROL_PLANE_MACHINE_COUNT: String(controlPlanes), WORKER_MACHINE_COUNT: "1" };
  const env = { ...BRISK, ...project.variables, ...counts, CLUSTER_NAME: "demo", KUBERNETES_VERSION: "v1.34.0" };
  const user = newUser({ env, flags: ["--namespace", "team-a"] });
  const first = ["--state", join(user.home, "first")];
  const second = pivot
    ? ["--kubeconfig", user.save("kubeconfig", workload.kubeconfigFor("manager"))]
    : ["--state", join(user.home, "second")];
  if (pivot) await user.ironherd("install", "--crds-only", ...second);
  const guests = playGuests(project, workload);
  const pool = readFileSync(file, "utf8").includes("-md-0") ? "demo-md-0" : "demo-workers";

  async function expectOneServerEach(count, store) {
    const machines = await user.list("machines", ...store);
    const { servers } = await project.api("GET", "compute/v2.1/servers/detail");
    expect(guests.failure()).toBeUndefined();
    expect(machines.map(({ status }) => status.phase)).toEqual(Array(count).fill("Running"));
    expect(servers.map(({ id, status }) => `openstack:///${id} ${status}`).sort()).toEqual(
      machines.map(({ spec }) => `${spec.providerID} ACTIVE`).sort(),
    );
    return servers;
  }
  const loseReplies = (calls) => calls.map((pattern) => project.inject(pattern, loseReply));
  const unspent = (faults) => faults.filter((fault) => !fault.spent());

  // No guest runs, so the kubeconfig leads to an API server that stands in for the cluster's.
  const kubeconfig = object("v1", "Secret", "demo-kubeconfig", {
    stringData: { value: workload.kubeconfigFor("tenant") },
  });
  const up = ["up", "--substitute", "-f", file, "-f", user.save("kubeconfig.yaml", [kubeconfig]), ...first];
  expect((await user.ironherd("doctor", ...up.slice(1))).stdout).toContain(
    `room for ${controlPlanes + 1} more servers`,
  );
  const lost = loseReplies(creation.lost);
  expect(await despiteKills(project, () => user.start(up), creation.fatal)).toBe(creation.fatal.length);
  expect(unspent(lost)).toEqual([]);
  const [{ spec, status }] = await user.list("openstackclusters", ...first);
  await whileUp({ project, spec, status, servers: await expectOneServerEach(controlPlanes + 1, first) });

  await user.ironherd("scale", `machinedeployment/${pool}`, "--replicas", "2", "--wait-for", "ready", ...first);
  await expectOneServerEach(controlPlanes + 2, first);

  const writes = () => project.count(/^(POST|PUT|DELETE) (?!identity)/);
  const written = writes();
  await user.ironherd("move", pivot ? "--to-kubeconfig" : "--to-state", second[1], ...first);
  await user.ironherd("scale", `machinedeployment/${pool}`, "--replicas", "2", "--wait-for", "ready", ...second);
  expect([await user.list("machines", ...first), writes()]).toEqual([[], written]);
  await user.ironherd("scale", `machinedeployment/${pool}`, "--replicas", "1", "--wait-for", "ready", ...second);
  await expectOneServerEach(controlPlanes + 1, second);

  await guests.stop();
  const lostLater = loseReplies(deletion.lost);
  async function remove() {
    // A killed manager's lease would make the next one wait.
    await workload.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/ironherd");
    return user.start(["delete", "cluster", "demo", "--yes", ...second]);
  }
  expect(await despiteKills(project, remove, deletion.fatal)).toBe(deletion.fatal.length);
  expect(unspent(lostLater)).toEqual([]);
  expect(await project.listing()).toEqual(before);
}
