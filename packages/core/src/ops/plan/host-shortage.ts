// Warns where a plan needs more hosts than are free, for providers that cannot make new ones.

import { groupBy } from "../../api/collections.ts";
import { valueAt } from "../../api/json.ts";
import { beside } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { reference } from "../../api/schema.ts";
import { count, someOf } from "../../api/words.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import type { AfterApply, PoolForecast } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

export interface Demand {
  /** A pool, a control plane or a Machine. */
  object: KubeObject;
  forecast: PoolForecast;
}

interface Need {
  title: string;
  namespace: string;
  /** New Machines, and those that a rollout adds for a while. */
  hosts: number;
  free: string[];
}

const MACHINE_SPECS = [["spec", "template", "spec"], ["spec", "machineTemplate", "spec"], ["spec"]];

async function needOf({ object, forecast }: Demand, read: Read, registry: KindRegistry, list: AfterApply["list"]) {
  const hosts = Math.max(forecast.create, forecast.peak - forecast.current);
  const [ref] = MACHINE_SPECS.flatMap(
    (path) => reference.safeParse(valueAt(object, [...path, "infrastructureRef"])).data ?? [],
  );
  const freeHosts = ref && hosts > 0 && registry.hooksOf(kindOf(ref)).freeHosts;
  const infra = freeHosts && (await read.get(kindOf(ref), beside(object, ref.name)));
  if (!infra) return [];
  const { namespace = "", name } = object.metadata;
  return [{ title: `${object.kind} ${name}`, namespace, hosts, free: await freeHosts(infra, list) }];
}

function shortageOf(needs: readonly Need[]): string[] {
  const needed = needs.reduce((total, { hosts }) => total + hosts, 0);
  const { size } = new Set(needs.flatMap(({ free }) => free));
  if (needed <= size) return [];
  const subject = `${someOf(needs.map(({ title }) => title))} ${needs.length > 1 ? "need" : "needs"}`;
  const supply = `${size} that ${size === 1 ? "fits is" : "fit are"} free`;
  return [`${subject} ${count(needed, "more host")}, and ${supply}: the other Machines will wait for one`];
}

export async function hostShortages(
  demands: readonly Demand[],
  read: Read,
  registry: KindRegistry,
  list: AfterApply["list"],
) {
  const needs = (await Promise.all(demands.map((demand) => needOf(demand, read, registry, list)))).flat();
  const inNamespace = groupBy(needs, ({ namespace }) => namespace);
  return [...new Set(needs.map(({ namespace }) => namespace))].flatMap((namespace) => {
    const alone = inNamespace(namespace).flatMap((need) => shortageOf([need]));
    return alone.length > 0 ? alone : shortageOf(inNamespace(namespace));
  });
}
