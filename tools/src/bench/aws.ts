// A pool of 100 EC2 instances: its launch, its Nodes joining, and its rest.

import { setTimeout as pause } from "node:timers/promises";
import { RunInstancesCommand, TerminateInstancesCommand } from "@aws-sdk/client-ec2";
import { conditionOf, isTrue, Machine } from "@ironherd/core";
import type { MotoLab } from "../aws/moto.ts";
import { startStrictAws, type StrictAws } from "../aws/strict/proxy.ts";
import { eventually } from "../eventually.ts";
import { isWrite } from "../kubernetes/audit.ts";
import { atMost, type Figure, GO, type PoolCost } from "./figures.ts";
import { ec2, poolIn } from "./fleets.ts";
import { secondsSince } from "./program.ts";
import { inLanes, type Site } from "./site.ts";

export const POOL = 100;
export const UNLIMITED = {
  IRONHERD_AWS_LAUNCHES_PER_SECOND: "1000",
  IRONHERD_AWS_LAUNCH_BURST: "1000",
  IRONHERD_AWS_BATCH_SIZE: "1",
};

/** Counts are written at most this often, so after it a pool has nothing more to say. */
const SETTLE_MS = 6_000;

async function joining(site: Site, workload: Site, machines: Machine[]): Promise<Figure> {
  const audits = await Promise.all([site.auditFromNow(), workload.auditFromNow("tenant")]);
  await inLanes(machines, ({ metadata: { name }, spec: { providerID } }) =>
    workload.must("POST", "/api/v1/nodes", {
      metadata: { name },
      spec: { providerID },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    }),
  );
  await site.until(Machine, "limited", POOL, (machine) => isTrue(machine, "Available"));
  await pause(SETTLE_MS);
  const writes = (await Promise.all(audits.map((since) => since()))).flat().filter(isWrite);
  return atMost("100 Nodes joining: writes to both API servers", writes.length, 400, "", { go: GO.joinWrites });
}

/** The instance goes just after a look, which is the worst moment. */
async function atRest(site: Site, moto: MotoLab, aws: StrictAws, [victim]: Machine[]): Promise<Figure[]> {
  const since = await site.auditFromNow();
  const { length: earlier } = aws.calls;
  await eventually("a look at the fleet", () => aws.calls.length > earlier, { timeoutMs: 120_000 });
  await pause(2_000);
  const calls = aws.calls.slice(earlier);
  const others = calls.filter(({ action }) => !/^(Describe|Get)/.test(action));
  await moto.ec2.send(
    new TerminateInstancesCommand({ InstanceIds: [victim?.spec.providerID?.split("/").at(-1) ?? ""] }),
  );
  const startedAt = performance.now();
  await pause(45_000);
  const writes = (await since()).filter((request) => isWrite(request) && request.resource !== "leases");
  await site.until(
    Machine,
    "limited",
    1,
    (machine) => conditionOf(machine, "InfrastructureReady")?.reason === "InstanceLost",
  );
  return [
    atMost("At rest: API writes but the lease, and cloud writes", writes.length + others.length, 0),
    atMost("At rest: AWS calls a minute for all 100", calls.length, 2, "", { target: "batched" }),
    atMost("A vanished instance is noticed in", secondsSince(startedAt), 120, " s"),
  ];
}

/** `measured` is Go's cost in this run. */
export async function limitedPool(site: Site, workload: Site, moto: MotoLab, measured?: PoolCost): Promise<Figure[]> {
  const go = measured ?? GO.pool;
  const [aws, network] = await Promise.all([startStrictAws(moto, { rateLimits: true }), moto.createNetwork()]);
  await site.declare(poolIn("limited", ec2(network), 0, workload.lab.kubeconfigFor("tenant")));
  const since = await site.auditFromNow();
  const manager = await site.startManager(["-n", "limited"], aws.env);
  try {
    const { machines, seconds } = await site.provision("limited", POOL);
    const [{ cpuSeconds, peakMiB }, { length: calls }] = [manager.cost(), aws.calls];
    await pause(SETTLE_MS);
    const writes = (await since()).filter(isWrite).length / POOL;
    const work = `0 to 100 Machines under EC2's limits${measured ? ", Go in this run" : ""}`;
    return [
      atMost(work, seconds, go.seconds / 5, " s", { go: go.seconds, target: "a fifth of Go's" }),
      atMost("API writes for each, events included", writes, 8.5, "", { go: go.writes }),
      atMost("AWS calls for each", calls / POOL, 1.5, "", { go: go.calls }),
      atMost("Manager CPU, from its start", cpuSeconds, go.cpuSeconds / 6, " s", {
        go: go.cpuSeconds,
        target: "a sixth of Go's",
      }),
      atMost("Peak memory, with all providers installed", peakMiB, go.peakMiB * 0.75, " MiB", {
        go: go.peakMiB,
        target: "three quarters of Go's",
      }),
      await joining(site, workload, machines),
      ...(await atRest(site, moto, aws, machines)),
    ];
  } finally {
    await Promise.all([manager.stop(), aws.stop()]);
  }
}

export async function unlimitedPool(site: Site, moto: MotoLab): Promise<Figure[]> {
  const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
  await site.declare(poolIn("unlimited", ec2(network), 0));
  const manager = await site.startManager(["-n", "unlimited"], { ...aws.env, ...UNLIMITED });
  const since = await site.auditFromNow();
  const { seconds } = await site.provision("unlimited", POOL).finally(() => Promise.all([manager.stop(), aws.stop()]));

  const writing = await site.rawWrites("unlimited", (await since()).filter(isWrite).length);
  const startedAt = performance.now();
  const launch = { ImageId: network.imageId, SubnetId: network.subnets[0]?.id, MinCount: 1, MaxCount: 1 };
  await inLanes(Array.from({ length: POOL }), () => moto.ec2.send(new RunInstancesCommand(launch)));
  return [
    atMost("0 to 100 one by one, with the limits lifted", seconds, 2 * (writing + secondsSince(startedAt)), " s", {
      target: "twice as many raw writes and launches",
    }),
  ];
}

/** Each machine's data goes through Secrets Manager, as it does by default. */
export async function thousand(site: Site, moto: MotoLab): Promise<Figure[]> {
  const replicas = 1_000;
  // EC2 allows 2 requests a second, after a burst of 5.
  const oneByOneSeconds = (replicas - 5) / 2;
  const [aws, network] = await Promise.all([startStrictAws(moto, { rateLimits: true }), moto.createNetwork()]);
  const on = ec2(network);
  await site.declare(poolIn("thousand", { ...on, machine: { ...on.machine, cloudInit: undefined } }, 0));
  const manager = await site.startManager([], aws.env);
  const { seconds } = await site.provision("thousand", replicas).finally(() => manager.stop().then(aws.stop));
  return [
    atMost("0 to 1,000 under EC2's limits, through Secrets Manager", seconds, oneByOneSeconds / 4, " s", {
      target: "a quarter of the least time one by one",
    }),
  ];
}
