import { createHash } from "node:crypto";
import { register } from "node:module";
import { parseArgs } from "node:util";
import { MUTATIONS } from "./mutations.ts";
import type { Run } from "./simulate.ts";

const USAGE = `Usage: npm run simulate -- [--from 1] [--seeds 1000] [--seed N] [--trace] [--bail] [--json] [--actions A,B] [--mutate NAME]

  --seed N   only this seed
  --trace    print all that happens
  --bail     stop at the first failure
  --json     print the summary as JSON
  --actions  let the operator do only these, such as move,restoreByTool
  --mutate   put a bug in first: ${Object.keys(MUTATIONS).join(", ")}`;

function refuse(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
  const options = {
    from: text,
    seeds: text,
    seed: text,
    actions: text,
    mutate: text,
    trace: flag,
    bail: flag,
    json: flag,
  };
  try {
    const { seed, from = "1", seeds = "1000", ...rest } = parseArgs({ options }).values;
    const [first, count] = [seed ?? from, seed === undefined ? seeds : "1"];
    if (!/^\d+$/.test(first) || !/^[1-9]\d*$/.test(count)) refuse("Seeds are whole numbers.");
    if (rest.mutate !== undefined && !MUTATIONS[rest.mutate]) refuse(`There is no mutation "${rest.mutate}".`);
    return { ...rest, first: Number(first), count: Number(count) };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { first, count, actions: only, mutate, trace, bail, json } = readOptions();
if (mutate) register("./mutations.js", import.meta.url, { data: mutate });
const { simulate } = await import("./simulate.ts");
const { ACTIONS, isAction } = await import("./actions.ts");
const menu = only
  ?.split(",")
  .map((name) => (isAction(name) ? name : refuse(`"${name}" is none of ${Object.keys(ACTIONS).join(", ")}.`)));
const replayFlags = `${only ? ` --actions ${only}` : ""}${mutate ? ` --mutate ${mutate}` : ""}`;

const totals = { seeds: 0, seedsWithKeys: 0, steps: 0, instances: 0, batched: 0 };
const styles: Record<string, number> = {};
const actions: Record<string, number> = {};
const faults: Record<string, number> = {};
const plans: Record<string, number> = {};
const failures: ({ seed: number } & Run["violation"])[] = [];
const traces = createHash("sha256");

function tally(run: Run): void {
  totals.seeds++;
  totals.seedsWithKeys += Number(run.cloudHasKeys);
  styles[run.style] = (styles[run.style] ?? 0) + 1;
  totals.steps += run.steps;
  totals.instances += run.instances;
  totals.batched += run.batched;
  for (const action of run.actions) actions[action] = (actions[action] ?? 0) + 1;
  for (const [fault, times] of Object.entries(run.faults)) faults[fault] = (faults[fault] ?? 0) + times;
  for (const [what, count] of Object.entries(run.plans)) plans[what] = (plans[what] ?? 0) + count;
  traces.update(run.trace.join("\n"));
}

for (let seed = first; seed < first + count && !(bail && failures.length > 0); seed++) {
  const run = await simulate(seed, menu);
  tally(run);
  if (trace) console.log(`seed ${seed}\n${run.trace.join("\n")}`);
  if (totals.seeds % 500 === 0) console.error(`${totals.seeds} of ${count} seeds, ${failures.length} failed`);
  if (!run.violation) continue;
  failures.push({ seed, ...run.violation });
  console.error(`seed ${seed} breaks "${run.violation.invariant}": ${run.violation.detail}`);
  console.error(`  npm run simulate -- --seed ${seed} --trace${replayFlags}`);
}

const sum = (counts: Record<string, number>) => Object.values(counts).reduce((total, one) => total + one, 0);
const { user, system } = process.cpuUsage();
const cpuSeconds = Math.round((user + system) / 1e6);
console.log(
  json
    ? JSON.stringify({ ...totals, styles, actions, faults, plans, failures, cpuSeconds, traces: traces.digest("hex") })
    : `${totals.seeds} seeds, ${failures.length} failed: ${totals.steps} steps, ${sum(actions)} actions, ` +
        `${plans.made} plans, ${sum(faults)} faults and ${totals.instances} instances (${totals.batched} batched) in ${cpuSeconds} s of CPU`,
);
process.exitCode = failures.length > 0 ? 1 : 0;
