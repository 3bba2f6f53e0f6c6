// Probes and Prometheus metrics for `run`.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Manager, Metrics } from "@ironherd/core/engine";
import type { KindRegistry } from "@ironherd/core/provider";
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import { addFleetMetrics } from "./fleet-metrics.ts";

export interface Subject {
  manager?: Manager;
  kinds: KindRegistry;
  /** Why it should get no traffic yet, if there is a reason. */
  unready(): string | undefined;
}

function instruments(registry: Registry, subject: Subject): Metrics {
  const named = <Label extends string>(name: string, help: string, ...labelNames: Label[]) => ({
    name: `ironherd_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const reconciles = new Counter(
    named("reconcile_total", "Reconciles, by controller and result.", "controller", "result"),
  );
  const seconds = new Histogram({
    ...named("reconcile_seconds", "The duration of reconciles.", "controller"),
    buckets: [0.01, 0.1, 1, 10, 60],
  });
  const events = new Counter(named("events_total", "Events that were recorded.", "controller", "type", "reason"));
  const calls = new Counter(
    named("cloud_calls_total", "Requests to clouds, and sessions with BMCs.", "provider", "result"),
  );
  // A rate needs a sample from before the first failure.
  for (const { name: provider } of subject.kinds.providers.filter(({ machine }) => machine))
    for (const result of ["ok", "error", "throttled"]) calls.inc({ provider, result }, 0);
  addFleetMetrics(registry, subject.kinds, () => subject.manager?.inventory?.());
  const leader: Gauge = new Gauge({
    ...named("leader", "1 while this process holds the lease."),
    collect: () => leader.set(Number(subject.manager?.role === "leading")),
  });
  const machines: Gauge = new Gauge({
    ...named("machines", "Machines that this process manages.", "namespace", "cluster", "phase"),
    collect() {
      machines.reset();
      for (const { machines: count, ...labels } of subject.manager?.headcount() ?? []) machines.set(labels, count);
    },
  });
  return {
    pass(controller, result, ms) {
      reconciles.inc({ controller, result });
      seconds.observe({ controller }, ms / 1_000);
    },
    event: (controller, type, reason) => events.inc({ controller, type, reason }),
    call: (provider, result) => calls.inc({ provider, result }),
  };
}

export async function startMonitoring({ host, port }: { host?: string; port: number }, subject: Subject) {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const metrics = instruments(registry, subject);
  const probeResponse = (problem: string | undefined) =>
    problem ? ([503, `${problem}\n`] as const) : ([200, "ok\n"] as const);
  const answer = async (path: string | undefined) => {
    if (path === "/metrics") return [200, await registry.metrics()] as const;
    if (path === "/healthz") return probeResponse(subject.manager?.role === "stopped" ? "stopped" : undefined);
    return path === "/readyz"
      ? probeResponse(subject.unready())
      : ([404, "try /healthz, /readyz or /metrics\n"] as const);
  };
  const server = createServer((request, response) => {
    answer(request.url?.split("?")[0]).then(
      ([status, text]) => response.writeHead(status, { "content-type": registry.contentType }).end(text),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(port, host), "listening");
  return { metrics, port: (server.address() as AddressInfo).port, stop: () => server.close().closeAllConnections() };
}
