// What the field contract tells of a control plane whose controller is not ours.

import { differences, specDifferences } from "../../api/differences.ts";
import { valueAt } from "../../api/json.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { isDeleting, oldestFirst } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { summarizeForecast } from "../../sdk/forecast.ts";
import type { PoolForecast } from "../../sdk/hooks.ts";

/** Where it names its machine template: in each version of the contract, and in providers that predate those. */
const TEMPLATE_FIELDS = [
  "spec.machineTemplate.spec.infrastructureRef",
  "spec.machineTemplate.infrastructureRef",
  "spec.infrastructureTemplate",
  "spec.infrastructureRef",
];

const fieldOf = (object: KubeObject | undefined, field: string) => valueAt(object, field.split("."));

export function forecastForeignControlPlane(
  controlPlane: KubeObject,
  before: KubeObject | undefined,
  all: readonly Machine[],
): PoolForecast {
  const machines = all.filter((machine) => !isDeleting(machine)).toSorted(oldestFirst);
  const current = machines.length;
  const template = TEMPLATE_FIELDS.find((field) => fieldOf(controlPlane, field));
  const edited = before ? specDifferences(before, controlPlane).map(({ field }) => field) : [];
  const unchanged = { current, create: 0, changes: [], peak: current };
  const unknown = (fields: string[]) =>
    fields.length > 0 ? [`its provider cannot say what the edit to ${someOf(fields)} will do to its Machines`] : [];
  if (!template) {
    const machineless = "it names no machine template, so its provider is taken to run it without Machines";
    return { ...unchanged, notes: before ? unknown(edited) : [machineless] };
  }
  if (before && edited.length === 0) return unchanged;

  const rolling = ["spec.version", `${template}.name`];
  const causes = before ? rolling.flatMap((at) => differences(fieldOf(before, at), fieldOf(controlPlane, at), at)) : [];
  const replicasOf = (object: KubeObject | undefined) => fieldOf(object, "spec.replicas") as number | undefined;
  const size = { current, before: replicasOf(before), after: replicasOf(controlPlane) ?? Math.max(current, 1) };
  const leaving = causes.length > 0 ? machines : machines.slice(0, Math.max(0, current - size.after));
  const forecast = summarizeForecast({
    removed: leaving.map(({ metadata: { name } }) => ({ name, causes })),
    created: size.after - (current - leaving.length),
    peak: Math.max(current, size.after),
    size,
  });
  const assumed =
    "its own provider decides which Machines go, how many more run meanwhile, and whether to update in place";
  const others = edited.filter((field) => ![...rolling, "spec.replicas"].includes(field));
  return { ...forecast, current, notes: [...(leaving.length > 0 ? [assumed] : []), ...unknown(others)] };
}
