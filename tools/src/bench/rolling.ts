import { conditionOf, isTrue, Machine } from "@ironherd/core";
import { atMost, type Figure, rounded } from "./figures.ts";
import { CAPI, poolIn, simulated } from "./fleets.ts";
import type { Cost } from "./program.ts";
import { SIMULATED, Site } from "./site.ts";
// Whether one step of a rollout costs more in a larger pool.

/** The first steps are not counted, since every Machine is marked as outdated meanwhile. */
const [WARM_UP, STEPS] = [5, 40];

async function oneReplacement(site: Site, replicas: number): Promise<Pick<Cost, "seconds" | "cpuSeconds">> {
  const namespace = `rolling-${replicas}`;
  await site.declare(poolIn(namespace, simulated(site.home), 0));
  const manager = await site.startManager([...SIMULATED, "-n", namespace]);
  await site.provision(namespace, replicas);
  await manager.rest();
  const template = { spec: { version: "v1.34.0" } };
  await site.must("PATCH", `/apis/${CAPI}/namespaces/${namespace}/machinedeployments/demo`, { spec: { template } });
  await site.until(
    Machine,
    namespace,
    replicas * 0.9,
    (machine) => conditionOf(machine, "UpToDate")?.status === "False",
  );

  const replaced = new Set<string>();
  const marks: Cost[] = [];
  let first: number | undefined;
  await site.until(Machine, namespace, 1, (machine) => {
    if (!machine.spec.version || !isTrue(machine, "Available") || replaced.has(machine.metadata.name)) return false;
    replaced.add(machine.metadata.name);
    marks.push(manager.cost());
    // Those in the first list were replaced earlier.
    if (marks.at(-1)!.seconds - marks[0]!.seconds > 0.05) first ??= marks.length + WARM_UP;
    return marks.length > (first ?? Infinity) + STEPS;
  });
  await manager.stop();
  const [from, to] = [marks[first!]!, marks[first! + STEPS]!];
  return { seconds: (to.seconds - from.seconds) / STEPS, cpuSeconds: (to.cpuSeconds - from.cpuSeconds) / STEPS };
}

export async function rolling(site: Site): Promise<Figure[]> {
  const [small, large] = [await oneReplacement(site, 100), await oneReplacement(site, 1_000)];
  return (["seconds", "cpuSeconds"] as const).map((cost) => {
    const work = `One replacement in a rolling pool of 1,000: ${cost === "seconds" ? "time" : "CPU"}`;
    const [before, after] = [1_000 * small[cost], 1_000 * large[cost]];
    return atMost(work, after, before * 1.5, " ms", { target: `1.5 times the ${rounded(before)} ms at 100` });
  });
}
