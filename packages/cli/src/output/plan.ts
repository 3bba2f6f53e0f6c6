import { type Plan, type PoolPlan } from "@ironherd/core/engine";
import { describeDifference } from "@ironherd/core/provider";
import { printable } from "./data.ts";

const SIGNS = { replace: "±", update: "~", delete: "-" };
const VERBS = { replace: "replace", update: "update in place", delete: "delete" };

function linesOf({ kind, namespace, name, current, peak, create, changes, notes, editedBy }: PoolPlan): string[] {
  const deleted = changes.reduce(
    (total, { action, machines }) => total + (action === "delete" ? machines.length : 0),
    0,
  );
  const final = current + create - deleted;
  const size = final === current ? `${current}` : `${current} -> ${final}`;
  return [
    `${kind} ${namespace}/${name}: ${size} Machine${final === 1 ? "" : "s"}${peak > Math.max(current, final) ? `, ${peak} at the peak` : ""}`,
    ...(editedBy ? [`  through the edit to ${editedBy.join(", ")}`] : []),
    ...(create > 0 ? [`  + create ${create}`] : []),
    ...changes.flatMap(({ action, machines, causes }) => [
      `  ${SIGNS[action]} ${VERBS[action]} ${machines.length}`,
      ...causes.map((cause) => `      because ${describeDifference(cause)}`),
      ...machines.map((machine) => `      ${machine}`),
    ]),
    ...notes.map((note) => `  note: ${note}`),
    "",
  ];
}

export const isDisruptive = ({ totals }: Plan) => totals.replace + totals.delete > 0;

export function renderPlan({ totals, pools, notes }: Plan): string {
  const summary = Object.values(totals).some(Boolean)
    ? `Machines: ${totals.create} to create, ${totals.replace} to replace, ${totals.update} to update in place, ${totals.delete} to delete.`
    : "No Machine changes.";
  return [...pools.flatMap(linesOf), ...notes.map((note) => `note: ${note}`), summary].map(printable).join("\n");
}
