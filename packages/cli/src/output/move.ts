import type { MoveProgress, MoveReport, PlannedObject } from "@ironherd/core/engine";
import type { Logger } from "@ironherd/core/provider";
import { createLogUpdate } from "log-update";
import { isData, note, print, printable, renderTable } from "./data.ts";

const STEPS: Record<MoveProgress["step"], string> = {
  wait: "Waiting",
  pause: "Pausing",
  copy: "Copying",
  verify: "Verifying",
  commit: "Committing",
  release: "Releasing the source",
  resume: "Finishing at the target",
  unpause: "Ending the pause at the source",
  discard: "Removing copies",
};

export const nameClusters = ({ clusters }: MoveReport) =>
  clusters.length === 0
    ? "The objects labelled for the move"
    : `Cluster${clusters.length > 1 ? "s" : ""} ${clusters.join(", ")}`;

const tableOf = (objects: readonly PlannedObject[]) =>
  renderTable([
    ["ACTION", "KIND", "NAME", "WHY"],
    ...objects.map(({ action, kind, namespace, name, reason }) => [
      action,
      kind,
      namespace ? `${namespace}/${name}` : name,
      reason,
    ]),
  ]);

function tally(objects: readonly PlannedObject[]): string {
  const counts = (["move", "copy", "leave"] as const).map((action) => ({
    action,
    count: objects.filter((object) => object.action === action).length,
  }));
  return counts.flatMap(({ action, count }) => (count > 0 ? [`${count} to ${action}`] : [])).join(", ");
}

function lineOf({ step, done, total, waitingFor = [] }: MoveProgress, live: boolean): string {
  const [first, ...others] = waitingFor;
  if (first) return printable(`${STEPS[step]}: ${first}${others.length > 0 ? `, and ${others.length} more` : ""}`);
  return total === undefined
    ? STEPS[step]
    : `${STEPS[step]}: ${live ? `${done} of ` : ""}${total} object${total === 1 ? "" : "s"}`;
}

/** One line for each step, which counts up on a terminal. */
export function moveDisplay({ dryRun, output }: { dryRun?: boolean; output?: string }) {
  const live = process.stderr.isTTY && process.env.TERM !== "dumb";
  const update = live ? createLogUpdate(process.stderr, { showCursor: true }) : undefined;
  let last: { step?: MoveProgress["step"]; line?: string } = {};
  const warn: Logger["warn"] = (_fields, message) => {
    update?.done();
    note(printable(`warning: ${message}`));
  };
  return {
    log: { debug: () => {}, info: () => {}, warn, error: warn } satisfies Logger,
    onPlan({ objects, warnings, resumed, differences }: MoveReport) {
      if (resumed) note("An earlier run was interrupted; this one goes on from there.");
      // A real run shows only what may surprise: what stays, or is in both places afterwards.
      const routine = objects.some(({ action }) => action === "move") ? "move" : "copy";
      const shown = dryRun ? objects : objects.filter(({ action }) => action !== routine);
      if (shown.length > 0 && !(dryRun && isData(output))) (dryRun ? print : note)(tableOf(shown));
      if (objects.length > 0) note(`Objects: ${tally(objects)}`);
      for (const warning of warnings) note(printable(`warning: ${warning}`));
      if (differences?.length === 0) note("The backup and the cloud agree.");
      else if (differences) note(["The backup differs from the cloud:", ...differences.map(printable)].join("\n  "));
    },
    onProgress(progress: MoveProgress) {
      const line = lineOf(progress, live);
      if (progress.step !== last.step) update?.done();
      if (line !== last.line) (update ?? note)(line);
      last = { step: progress.step, line };
    },
    end: () => update?.done(),
  };
}
