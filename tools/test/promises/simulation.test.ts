// Each run is a process of its own, since a simulation takes over its process's chance and timers.

import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { ACTIONS } from "../../src/simulation/actions.ts";
import { FAULTS } from "../../src/simulation/weather.ts";

const SEEDS = 130;
const MAIN = join(repositoryFolder, "tools/dist/simulation/main.js");

const simulate = (...args) =>
  spawnSync(process.execPath, [MAIN, ...args.map(String)], { encoding: "utf8", maxBuffer: 2 ** 26 });

function summaryOf(...args) {
  const { stdout, stderr } = simulate("--json", ...args);
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

test(
  `${SEEDS} seeds break no invariant, and between them meet every fault, action and cloud`,
  { timeout: 600_000 },
  () => {
    const { failures, seeds, seedsWithKeys, styles, faults, actions, plans, batched } = summaryOf("--seeds", SEEDS);
    expect(batched).toBeGreaterThan(SEEDS / 4);
    expect(failures).toEqual([]);
    expect(Object.keys(faults).sort()).toEqual(FAULTS.toSorted());
    expect(Object.keys(actions).sort()).toEqual(Object.keys(ACTIONS).sort());
    expect(Object.keys(styles).sort()).toEqual(["addressed", "hosted", "kubeadm", "plain"]);
    expect(Math.min(plans.settled, plans.waiting, plans.racing)).toBeGreaterThan(0);
    expect(Math.min(seedsWithKeys, seeds - seedsWithKeys)).toBeGreaterThan(SEEDS / 3);
  },
);

test("a seed gives the same trace, down to names and UIDs, alone and after other seeds", () => {
  const tracesOf = (...args) =>
    simulate("--trace", ...args)
      .stdout.replace(/.*\n$/, "")
      .split(/^seed \d+\n/m)
      .slice(1);
  const [, , third, ...rest] = tracesOf("--from", 1, "--seeds", 6);
  expect(tracesOf("--from", 3, "--seeds", 4)).toEqual([third, ...rest]);
  expect(new Set([third, ...rest]).size).toBe(4);
  expect(third).toMatch(/creates Machine pool-\w+-\w{5} in east \(\w{8},/);
});

// To save time, each search keeps to the actions that show its bug, and starts at a seed that has shown it. After a
// change to the engine that seed may pass, and the search goes on from there.
test.for([
  ["no-idempotency-key", "scale", 55, /no second instance/],
  ["no-batch-token", "scale", 33, /no second instance/],
  ["no-wait-for-batch", "scale,deleteMachine", 58, /no second instance/],
  ["no-slot-index", "scale", 2, /own data/],
  ["no-read-your-writes", "scale", 3, /rollout bounds/],
  ["no-pause-in-move", "move,scale,roll", 79, /one active manager|rollout bounds|nothing leaked|convergence/],
  ["no-recovery", "restoreByTool,replaceObjects", 2, /no second instance|nothing leaked|convergence/],
  ["no-wait-for-restore", "restoreByTool", 9, /rollout bounds|no second instance|nothing leaked|one control plane/],
  ["no-surplus-order", "restoreByTool", 37, /no restored instance lost/],
  ["wrong-order-in-plan", "scale", 37, /the engine does what plan said/],
  ["no-standby-hold", "abandonRestore", 1, /one active manager/],
])("the bug %s is caught, and the command that is printed replays it", ([mutation, actions, from, invariant]) => {
  const { status, stderr } = simulate("--actions", actions, "--mutate", mutation, "--bail", "--from", from);
  const [finding, command] = stderr.trim().split("\n").slice(-2);
  expect([status, finding]).toEqual([1, expect.stringMatching(invariant)]);
  const replay = command.split(" -- ")[1].split(" ");
  expect(simulate(...replay).stderr).toContain(finding);
  expect(simulate(...replay.slice(0, replay.indexOf("--mutate"))).status).toBe(0);
});
