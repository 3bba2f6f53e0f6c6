import type { Problem } from "../../api/errors.ts";
import { formatProblem } from "../../api/validate.ts";
import { someOf } from "../../api/words.ts";
import { WaitingError } from "../../reconciler/waiting.ts";

/** The Cluster cannot be expanded. The paths are the Cluster's, so that `up` can name their lines. */
export class TopologyError extends WaitingError {
  readonly problems: Problem[];

  constructor(problems: Problem[]) {
    super(someOf(problems.map(formatProblem)), "ReconcileFailed");
    this.problems = problems;
  }
}

export const TOPOLOGY = ["spec", "topology"];

export const cannotExpand = (why: string) =>
  new TopologyError([{ path: TOPOLOGY, message: `cannot be applied: ${why}` }]);
