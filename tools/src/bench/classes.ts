import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Machine, Registry } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import kubeadm from "@ironherd/provider-kubeadm";
import { parseAllDocuments } from "yaml";
import { repositoryFolder } from "../folders.ts";
import { isWrite } from "../kubernetes/audit.ts";
import { atMost, type Figure, rounded } from "./figures.ts";
import { asText, CAPI, type Written } from "./fleets.ts";
import { ironherd, secondsSince } from "./program.ts";
import { inLanes, SIMULATED, Site } from "./site.ts";
// Many clusters of the example class on a real API server: their creation, a plan, and a label shard's memory.

const NAMESPACE = "classes";
const SHARDS = 4;

const exampleClass = () =>
  parseAllDocuments(readFileSync(join(repositoryFolder, "examples/class/class.yaml"), "utf8"))
    .map((document) => document.toJS() as Written)
    .map((object) => ({ ...object, metadata: { name: object.metadata.name, namespace: NAMESPACE } }));

const clusterOf = (index: number) => ({
  apiVersion: CAPI,
  kind: "Cluster",
  metadata: { name: `cluster-${index}`, labels: { "cluster.x-k8s.io/watch-filter": `shard-${index % SHARDS}` } },
  spec: {
    topology: {
      classRef: { name: "standard" },
      version: "v1.34.0",
      controlPlane: { replicas: 1 },
      workers: { machineDeployments: [{ class: "worker", name: "general", replicas: 1 }] },
    },
  },
});

async function creation(site: Site, clusters: number): Promise<Figure> {
  const since = await site.auditFromNow();
  const manager = await site.startManager(SIMULATED);
  const startedAt = performance.now();
  const running = site.until(Machine, NAMESPACE, 2 * clusters, ({ status }) => status?.phase === "Running");
  const drafts = Array.from({ length: clusters }, (_, index) => clusterOf(index));
  await inLanes(drafts, (draft) => site.must("POST", `/apis/${CAPI}/namespaces/${NAMESPACE}/clusters`, draft));
  await running;
  const seconds = secondsSince(startedAt);
  const writes = clusters + (await since()).filter(isWrite).length;
  await manager.rest();
  await manager.stop();
  const work = `${rounded(clusters)} clusters of one class, each with a control plane and a worker`;
  return atMost(work, seconds, 2 * (await site.rawWrites(NAMESPACE, writes)), " s", {
    target: `twice as many raw writes, ${rounded(writes)}`,
  });
}

/** The edit replaces every worker. */
async function planning(site: Site): Promise<Figure> {
  const spec = { template: { spec: { preKubeadmCommands: ["true"] } } };
  const edited = asText(exampleClass().map((one) => (one.kind === "KubeadmConfigTemplate" ? { ...one, spec } : one)));
  const file = join(site.home, "class.yaml");
  await writeFile(file, edited);
  const flags = [...SIMULATED, "--kubeconfig", site.kubeconfig, "-n", NAMESPACE];
  const { seconds } = await ironherd(["plan", "-f", file, ...flags], site.home).finish();
  const kinds = new Registry([simulatedProvider, kubeadm]).kinds.filter(({ namespaced }) => namespaced);
  return atMost("`plan` of an edit to that class", seconds, 3 * (await site.rawLists(NAMESPACE, kinds)), " s", {
    target: "three times the time to list their objects",
  });
}

async function peakAtRest(site: Site, ...flags: string[]): Promise<number> {
  const manager = await site.startManager([...SIMULATED, ...flags]);
  await manager.rest();
  return (await manager.stop()).peakMiB;
}

export async function classes(site: Site, clusters: number): Promise<Figure[]> {
  await site.declare(exampleClass());
  const idle = await peakAtRest(site);
  const figures = [await creation(site, clusters), await planning(site)];
  const [whole, shard] = [await peakAtRest(site), await peakAtRest(site, "--watch-filter=shard-0")];
  const target = `40% of a single manager's ${rounded(whole - idle)} MiB`;
  const work = "One of four label shards of them: memory above idle";
  return [...figures, atMost(work, shard - idle, 0.4 * (whole - idle), " MiB", { target })];
}
