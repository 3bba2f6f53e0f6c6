import type { Cost } from "./program.ts";

/** One line of the report. */
export interface Figure {
  work: string;
  /** As the report words them. */
  measured: string;
  target: string;
  go?: string;
  /** What was measured, as a share of what the target allows. Above 1 is a miss. */
  share: number;
}

export const rounded = (value: number) =>
  value >= 100 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(value >= 10 ? 3 : 2)));

/** Of a scale-up. Writes and calls are for each Machine. */
export type PoolCost = Cost & { writes: number; calls: number };

/** Cluster API 1.13.4 with its AWS provider 2.13.0, from a separate run on the same services and two cores. */
export const GO = {
  pool: { seconds: 60, cpuSeconds: 27, peakMiB: 210, writes: 39, calls: 16.7 } satisfies PoolCost,
  joinWrites: 1_147,
  moveSeconds: 30,
  moveRequests: 5_520,
};

export function atMost(
  work: string,
  value: number,
  most: number,
  unit = "",
  more: { go?: number; target?: string } = {},
): Figure {
  const inUnit = (amount: number) => `${rounded(amount)}${unit}`;
  return {
    work,
    measured: inUnit(value),
    target: `${inUnit(most)}${more.target ? ` (${more.target})` : ""}`,
    go: more.go === undefined ? undefined : inUnit(more.go),
    share: most === 0 ? Number(value > 0) * 2 : value / most,
  };
}
