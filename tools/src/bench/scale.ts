// Whether ten times the fleet costs ten times as much, on the simulated provider.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { atMost, type Figure, rounded } from "./figures.ts";
import { asText, poolIn, simulated } from "./fleets.ts";
import { moveWith } from "./moving.ts";
import { type Cost, ironherd, launch } from "./program.ts";
import { SIMULATED, type Site } from "./site.ts";

type Run = Pick<Cost, "seconds" | "cpuSeconds"> & { machines: number };

const forEach = (work: string, small: Run, large: Run): Figure[] =>
  (["seconds", "cpuSeconds"] as const).map((cost) => {
    const [before, after] = [small, large].map((run) => (1_000 * run[cost]) / run.machines) as [number, number];
    const target = `1.5 times the ${rounded(before)} ms at ${rounded(small.machines)}`;
    return atMost(`${work}: ${cost === "seconds" ? "time" : "CPU"} for each`, after, before * 1.5, " ms", { target });
  });

/** Compares this many clusters, of 100 Machines each, with a tenth as many. */
export async function embeddedScale(home: string, most: number, mostMiB: number): Promise<Figure[]> {
  async function bringUp(clusters: number) {
    const folder = join(home, `embedded-${clusters}`);
    await mkdir(folder);
    const objects = Array.from({ length: clusters }, (_, index) => poolIn(`team-${index}`, simulated(folder), 100));
    await writeFile(join(folder, "fleet.yaml"), asText(objects.flat()));
    return {
      machines: clusters * 100,
      ...(await ironherd(["up", "-f", "fleet.yaml", "--state", "state", "--timeout=1h"], folder).finish()),
    };
  }
  const [small, large] = [await bringUp(most / 10), await bringUp(most)];
  const work = `${rounded(large.machines)} Machines in ${rounded(most)} clusters, embedded store`;
  return [atMost(`${work}: peak memory`, large.peakMiB, mostMiB, " MiB"), ...forEach(work, small, large)];
}

export async function clusterScale(source: Site, target: Site): Promise<Figure[]> {
  async function life(machines: number) {
    const namespace = `fleet-${machines}`;
    await source.declare(poolIn(namespace, simulated(source.home), 0));
    const manager = await source.startManager([...SIMULATED, "-n", namespace]);
    const idle = manager.cost().cpuSeconds;
    const { seconds } = await source.provision(namespace, machines);
    const { cpuSeconds } = await manager.stop();
    const moved = await moveWith(ironherd, source, target, namespace, machines, ...SIMULATED);
    return { up: { machines, seconds, cpuSeconds: cpuSeconds - idle }, moved: { machines, ...moved } };
  }
  const [small, large] = [await life(200), await life(2_000)];
  const floor = await target.rawWrites("fleet-2000", large.moved.writes);
  const forOne = (seconds: number) => (1_000 * seconds) / large.moved.machines;
  return [
    ...forEach("2,000 Machines on an API server", small.up, large.up),
    atMost("Their move: time for each", forOne(large.moved.seconds), forOne(floor) * 1.5, " ms", {
      target: "1.5 times as many raw writes",
    }),
    forEach("Their move", small.moved, large.moved)[1]!,
  ];
}

export async function startUp(home: string): Promise<Figure[]> {
  async function median(start: () => ReturnType<typeof launch>) {
    const times: number[] = [];
    while (times.length < 21) times.push((await start().finish()).seconds * 1_000);
    return times.toSorted((a, b) => a - b)[10]!;
  }
  const floor = await median(() => launch([process.execPath, "-e", "0"], home));
  return [
    atMost("`ironherd --help`", await median(() => ironherd(["--help"], home)), floor * 3, " ms", {
      target: "three times `node -e 0`",
    }),
  ];
}
