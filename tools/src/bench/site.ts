// One real API server with Ironherd's CRDs, as the benchmarks use it.

import { type KubeObject, Machine, openStore, type ResourceType, type Store } from "@ironherd/core";
import { listAll } from "@ironherd/core";
import { eventually } from "../eventually.ts";
import type { AuditedRequest } from "../kubernetes/audit.ts";
import { type KubernetesLab, startKubernetes } from "../kubernetes/lab.ts";
import type { Sandbox } from "../process/sandbox.ts";
import { asText, CAPI, type Written } from "./fleets.ts";
import { ironherd, secondsSince } from "./program.ts";

export const SIMULATED = ["--provider", "simulated"];

const RAW_SAMPLE = 5_000;

export async function inLanes<T>(items: readonly T[], work: (item: T) => Promise<unknown>, lanes = 16): Promise<void> {
  const queue = items.values();
  await Promise.all(
    Array.from({ length: lanes }, async () => {
      for (const item of queue) await work(item);
    }),
  );
}

export class Site {
  readonly lab: KubernetesLab;
  /** For the program under test, whose requests the audit log then counts. */
  readonly kubeconfig: string;
  readonly home: string;
  readonly #sandbox: Sandbox;
  readonly #store: Store;

  private constructor(lab: KubernetesLab, sandbox: Sandbox, kubeconfig: string, store: Store) {
    this.lab = lab;
    this.kubeconfig = kubeconfig;
    this.home = sandbox.path("");
    this.#sandbox = sandbox;
    this.#store = store;
  }

  /** A `bare` one has no CRDs. */
  static async start(sandbox: Sandbox, name: string, bare = false): Promise<Site> {
    const lab = await startKubernetes();
    const kubeconfig = await sandbox.write(name, lab.kubeconfigFor("manager"));
    const site = new Site(
      lab,
      sandbox,
      kubeconfig,
      await openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] }),
    );
    if (!bare)
      await ironherd(["install", "--crds-only", ...SIMULATED, "--kubeconfig", lab.kubeconfig], site.home).finish();
    return site;
  }

  async must<T = KubeObject>(method: string, path: string, body?: unknown): Promise<T> {
    const reply = await this.lab.request<T>(method, path, body);
    if (reply.status >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(reply.body)}`);
    return reply.body;
  }

  async declare(objects: readonly Written[]): Promise<void> {
    const file = await this.#sandbox.write("declared.yaml", asText(objects));
    await ironherd(
      ["up", "--no-wait", "-f", file, ...SIMULATED, "--kubeconfig", this.lab.kubeconfig],
      this.home,
    ).finish();
  }

  async startManager(flags: string[], env?: Record<string, string>) {
    const manager = ironherd(["run", "--kubeconfig", this.kubeconfig, ...flags], this.home, env);
    await eventually("the manager to lead", () => manager.log().includes("leading"));
    return manager;
  }

  /** Returns a way to ask for the requests that the user has made since. */
  async auditFromNow(user = "manager"): Promise<() => Promise<AuditedRequest[]>> {
    const requests = () => this.lab.requestsBy(user, { discovery: true });
    const { length } = await requests();
    return async () => (await requests()).slice(length);
  }

  /** Resolves with the objects that pass the test, the moment that there are this many. */
  async until<T extends KubeObject>(
    type: ResourceType<T>,
    namespace: string,
    count: number,
    test: (object: T) => unknown,
  ): Promise<T[]> {
    const { items, resourceVersion } = await listAll(this.#store, type, { namespace });
    const passing = new Map(items.filter(test).map((object) => [object.metadata.name, object]));
    if (passing.size < count) {
      for await (const event of this.#store.watch(type, {
        namespace,
        resourceVersion,
        signal: AbortSignal.timeout(3_600_000),
      })) {
        if (event.type === "applied" && test(event.object)) passing.set(event.object.metadata.name, event.object);
        if (passing.size >= count) break;
      }
    }
    return passing.size >= count ? [...passing.values()] : this.until(type, namespace, count, test);
  }

  /** From an empty pool that its manager has seen, until every Machine has its provider ID. */
  async provision(namespace: string, replicas: number): Promise<{ machines: Machine[]; seconds: number }> {
    const path = `/apis/${CAPI}/namespaces/${namespace}/machinedeployments/demo`;
    await eventually(
      "an empty pool",
      async () => (await this.must<{ status?: { phase?: string } }>("GET", path)).status?.phase === "Running",
    );
    const startedAt = performance.now();
    const provisioned = this.until(Machine, namespace, replicas, ({ spec }) => spec.providerID);
    await this.must("PATCH", path, { spec: { replicas } });
    return { machines: await provisioned, seconds: secondsSince(startedAt) };
  }

  /** How long it takes to list every object of these kinds, one kind after another. */
  async rawLists(namespace: string, types: readonly ResourceType[]): Promise<number> {
    const startedAt = performance.now();
    for (const type of types) await listAll(this.#store, type, { namespace });
    return secondsSince(startedAt);
  }

  /** How long the server takes for this many writes to Machines from 16 connections, with no controller at work. Beyond `RAW_SAMPLE`, it extrapolates. */
  async rawWrites(namespace: string, count: number): Promise<number> {
    const path = `/apis/${CAPI}/namespaces/${namespace}/machines`;
    const { items } = await this.must<{ items: KubeObject[] }>("GET", path);
    const names = Array.from(
      { length: Math.min(count, RAW_SAMPLE) },
      (_, index) => [items[index % items.length]?.metadata.name, index] as const,
    );
    const startedAt = performance.now();
    await inLanes(names, ([name, index]) =>
      this.must("PATCH", `${path}/${name}`, { metadata: { annotations: { floor: String(index) } } }),
    );
    return (secondsSince(startedAt) * count) / names.length;
  }

  async stop(): Promise<void> {
    await this.#store.close();
    await this.lab.stop();
  }
}
