import { clusterTree, converge, type ConvergeOptions, type TreeNode } from "@ironherd/core/engine";
import { InputError, type ObjectRef, parseDuration } from "@ironherd/core/provider";
import type { GlobalOptions, CommandContext } from "./context.ts";
import { isData, note, print, printData } from "./output/data.ts";
import { progressDisplay } from "./output/progress.ts";
import { renderTree } from "./output/tree.ts";
import { interruptibly } from "./signals.ts";

export interface WaitOptions extends GlobalOptions {
  wait: boolean;
  timeout: string;
}

const MOST_REASONS = 5;

/** Undefined means for ever. */
export function timeoutOf({ timeout }: { timeout: string }): number | undefined {
  const timeoutMs = parseDuration(timeout);
  if (timeoutMs === undefined)
    throw new InputError(`--timeout must be a duration such as 90s or 10m, not "${timeout}"`);
  return timeoutMs || undefined;
}

/** Validates the options before anything is changed, and returns the function that waits afterwards. */
export function waiter({ wait, timeout, output }: WaitOptions) {
  const timeoutMs = timeoutOf({ timeout });

  return async (
    context: CommandContext,
    clusters: readonly ObjectRef[],
    until: ConvergeOptions["until"],
  ): Promise<TreeNode[]> => {
    if (!wait || (clusters.length === 0 && !("gone" in until))) return [];
    const display = progressDisplay();
    const { result, pending, otherManager, ...end } = await interruptibly((signal) =>
      converge({ ...context.engine, clusters, until, signal, timeoutMs, ...display }),
    ).finally(display.end);

    const trees = end.clusters.map(clusterTree);
    if (isData(output)) await printData(trees, output);
    else if (result !== "reached" || !("gone" in until))
      for (const tree of trees) print(`\n${renderTree(tree, { stream: process.stdout, grouped: true })}`);
    if (result === "reached") return trees;

    note("");
    if (result === "held")
      throw new Error(["stopped waiting, since no controller here may act:", ...pending].join("\n  "));
    const reasons = [
      ...pending.slice(0, MOST_REASONS),
      ...(pending.length > MOST_REASONS ? [`and ${pending.length - MOST_REASONS} more`] : []),
    ];
    const followUp = otherManager
      ? `The work is left to ${otherManager}.`
      : "Nothing is lost: run the same command again to go on.";
    const headline = result === "aborted" ? "interrupted" : `timed out after ${timeout}`;
    throw new Error(
      [
        `${headline}, still waiting for:`,
        ...reasons.map((reason) => `  ${reason}`),
        ` ${followUp}`,
        " For the remedy to each reason, see docs/troubleshooting.md.",
      ].join("\n"),
    );
  };
}
