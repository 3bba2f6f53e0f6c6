// Stands in for the Deployment controller and the kubelet: a Deployment with any replicas has one Pod, which is a process.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { ApiRequest } from "../kubernetes/client.ts";
import { whenThisProcessDies } from "../process/watchdog.ts";

export interface Deployment {
  metadata: { namespace: string; name: string };
  spec: { replicas: number; template: { metadata: object; spec: { containers: { args?: string[] }[] } } };
  status?: { availableReplicas?: number };
}

export interface Container {
  state(): "starting" | "ready" | "exited";
  log?(): string;
  /** Resolves once it has ended. */
  stop(): Promise<unknown>;
}

const POLL_MS = 250;
const KEPT_LOG_CHARACTERS = 200_000;

export function startProcess(program: string, args: string[], ready: RegExp, env = process.env): Container {
  const child = spawn(program, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  child.once("exit", whenThisProcessDies("kill", "-9", String(child.pid)));
  let [log, state]: [string, ReturnType<Container["state"]>] = ["", "starting"];
  const closed = once(child, "close").then(() => (state = "exited"));
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    log = (log + text).slice(-KEPT_LOG_CHARACTERS);
    if (state === "starting" && ready.test(log)) state = "ready";
  });
  return { state: () => state, log: () => log, stop: () => (child.kill("SIGTERM"), closed) };
}

/** `containers` says how to start each Deployment, by name. A container that exits is started again. */
export function runDeployments(
  request: ApiRequest,
  containers: Record<string, (deployment: Deployment) => Container | Promise<Container>>,
) {
  const latest = new Map<string, Container>();
  let running = true;

  async function reconcile(deployment: Deployment): Promise<void> {
    const { metadata, spec, status } = deployment;
    const { namespace, name } = metadata;
    const pods = `/api/v1/namespaces/${namespace}/pods`;
    const isAlive = (latest.get(name)?.state() ?? "exited") !== "exited";
    if (spec.replicas > 0 && !isAlive) {
      await request("POST", pods, { ...spec.template, metadata: { ...spec.template.metadata, name } });
      latest.set(name, await containers[name]!(deployment));
    } else if (spec.replicas === 0 && latest.has(name)) {
      await latest.get(name)!.stop();
      await request("DELETE", `${pods}/${name}`);
    }
    const ready = Number(latest.get(name)?.state() === "ready");
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments/${name}/status`;
    if (ready !== (status?.availableReplicas ?? 0))
      await request("PATCH", path, { status: { replicas: ready, readyReplicas: ready, availableReplicas: ready } });
  }

  const ended = (async () => {
    for (; running; await sleep(POLL_MS)) {
      const { body } = await request<{ items: Deployment[] }>("GET", "/apis/apps/v1/deployments");
      await Promise.all(body.items.filter(({ metadata }) => metadata.name in containers).map(reconcile));
    }
  })();

  return {
    /** The names of the Deployments whose container has not exited. */
    running: () => [...latest].flatMap(([name, container]) => (container.state() === "exited" ? [] : name)).toSorted(),
    logOf: (name: string) => latest.get(name)?.log?.() ?? "",
    async stop() {
      running = false;
      await ended;
      await Promise.all([...latest.values()].map((container) => container.stop()));
    },
  };
}

/** A provider's namespace and Deployment, labelled as clusterctl labels them. */
export function deploymentOf(provider: string, prefix: string): object[] {
  const labels = { "cluster.x-k8s.io/provider": provider };
  const namespace = `${prefix}-system`;
  const template = { metadata: { labels }, spec: { containers: [{ name: "manager", image: prefix }] } };
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { namespace, name: `${prefix}-controller-manager`, labels },
      spec: { replicas: 1, selector: { matchLabels: labels }, template },
    },
  ];
}
