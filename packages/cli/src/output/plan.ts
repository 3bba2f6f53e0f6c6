import { type Plan, type PoolPlan } from "@ironherd/core/engine";
import { describeDifference } from "@ironherd/core/provider";
import { printable } from "./data.ts";

const SIGNS = { replace: "±", update: "~", delete: "-" };
const VERBS = { replace: "replace", update: "update in place", delete: "delete" };

/** With `shared`, the lines name nothing that differs between the clusters of a class. */
function linesOf(pool: PoolPlan, shared = false): string[] {
  const { kind, namespace, name, topologyName, current, peak, create, changes, notes, editedBy } = pool;
  const title = shared ? [kind, topologyName ?? []].flat().join(" ") : `${kind} ${namespace}/${name}`;
  const deleted = changes.reduce(
    (total, { action, machines }) => total + (action === "delete" ? machines.length : 0),
    0,
  );
  const final = current + create - deleted;
  const size = final === current ? `${current}` : `${current} -> ${final}`;
  return [
    `${title}: ${size} Machine${final === 1 ? "" : "s"}${peak > Math.max(current, final) ? `, ${peak} at the peak` : ""}`,
    ...(editedBy && current > 0 ? [`  through the edit to ${editedBy.join(", ")}`] : []),
    ...(create > 0 ? [`  + create ${create}`] : []),
    ...changes.flatMap(({ action, machines, causes }) => [
      `  ${SIGNS[action]} ${VERBS[action]} ${machines.length}`,
      ...causes.map((cause) => `      because ${describeDifference(cause)}`),
      ...(shared ? [] : machines).map((machine) => `      ${machine}`),
    ]),
    ...notes.map((note) => `  note: ${note}`),
    "",
  ];
}

/** Clusters to which an edit of something shared does the same are listed once. */
export function machineLines(pools: readonly PoolPlan[]): string[] {
  const clusters = new Map<string, PoolPlan[]>();
  for (const pool of pools) {
    const key = `${pool.namespace}/${pool.cluster}`;
    clusters.set(key, [...(clusters.get(key) ?? []), pool]);
  }
  const groups = new Map<string, string[]>();
  for (const [key, own] of clusters) {
    const isShared = own.every(({ editedBy }) => editedBy);
    const outcome = isShared ? own.flatMap((pool) => linesOf(pool, true)).join("\n") : key;
    groups.set(outcome, [...(groups.get(outcome) ?? []), key]);
  }
  return [...groups].flatMap(([outcome, keys]) =>
    keys.length === 1
      ? clusters.get(keys[0]!)!.flatMap((pool) => linesOf(pool))
      : [
          `In each of ${keys.length} clusters (${keys.join(", ")}):`,
          ...outcome.split("\n").map((line) => line && `  ${line}`),
        ],
  );
}

export const isDisruptive = ({ totals }: Plan) => totals.replace + totals.delete > 0;

export const machineSummary = ({ totals }: Plan) =>
  Object.values(totals).some(Boolean)
    ? `Machines: ${totals.create} to create, ${totals.replace} to replace, ${totals.update} to update in place, ${totals.delete} to delete.`
    : "No Machine changes.";

export const renderPlan = (plan: Plan) =>
  [...machineLines(plan.pools), ...plan.notes.map((note) => `note: ${note}`), machineSummary(plan)]
    .map(printable)
    .join("\n");
