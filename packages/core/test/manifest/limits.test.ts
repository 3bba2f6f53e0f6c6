// At the limits and below them. Far past them, under a cap on memory and time, is in tools/test/promises.

import { Session } from "node:inspector/promises";
import * as core from "@ironherd/core";
import { describe, expect, test } from "vitest";
import { parseYaml } from "../../src/api/yaml.ts";
import { resourceIn } from "../../src/controllers/addons/resource.ts";
import { cluster, handWritten, newFleet, pool, sourceOf } from "../support/fleet.ts";

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const problemOf = (text) => parseYaml(text).at(-1).problem;

const nested = (levels) => times(levels, (level) => `${" ".repeat(level)}a:`).join("\n") + " x";
const aliased = (uses, size = 1) => `a: &a ${"x".repeat(size)}\nb: [${times(uses, () => "*a").join()}]\n`;

test.for([
  ["nesting", nested(100), nested(101), "nested more than 100 levels deep"],
  [
    "nesting in brackets",
    `${"[".repeat(100)}x${"]".repeat(100)}`,
    `${"[".repeat(101)}x${"]".repeat(101)}`,
    "nested more",
  ],
  ["aliases", aliased(1_000), aliased(1_001), "aliases are used more than 1000 times"],
  ["expansion", aliased(1_000, 33_000), aliased(1_000, 34_000), "aliases expand to more than 32 MiB"],
  [
    "expansion over documents",
    aliased(500, 34_000),
    `${aliased(500, 34_000)}---\n`.repeat(2).slice(0, -4),
    "aliases expand",
  ],
])("%s is taken up to its limit, and refused just past it", ([, within, past, message]) => {
  expect(problemOf(within)).toBeUndefined();
  expect(problemOf(past)).toContain(message);
});

test("an alias cannot contain itself, nor carry nesting past the limit", () => {
  const deep = (inner) => `${"[".repeat(60)}${inner}${"]".repeat(60)}`;
  expect(problemOf("a: &a [*a]")).toContain("An alias stands inside its own anchor");
  expect(problemOf(`a: &a ${deep("x")}\nb: ${deep("*a")}`)).toContain("nested more than 100");
});

test("the keys of an add-on share one limit on tokens, and it is parsed only once", async () => {
  const text = `kind: A\napiVersion: v1\nmetadata: {name: a}\n${"#\n".repeat(80_000)}`;
  const within = resourceIn({ kind: "ConfigMap", data: { a: text } });
  expect(await within.manifests()).toHaveLength(1);
  expect(await within.manifests()).toBe(await within.manifests());
  const beyond = resourceIn({ kind: "ConfigMap", data: { a: text, b: text } });
  await expect(beyond.manifests()).rejects.toThrow("more than 300000 YAML tokens");
});

test("a flood of mistakes is cut short in the message, and whole in the findings", async () => {
  const wrong = Object.fromEntries(times(150, (index) => [`field${index}`, 1]));
  const error = await core.prepareManifests([sourceOf([pool(1, wrong)])], await newFleet()).catch((found) => found);
  expect([error.findings.length, error.message.split("\n").slice(100)]).toEqual([150, ["and 50 more"]]);
});

/** Function calls, as V8 counts them for coverage: the same on any machine, however busy. */
async function callsOf(work) {
  const session = new Session();
  session.connect();
  try {
    await session.post("Profiler.enable");
    await session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: false });
    await work();
    const { result } = await session.post("Profiler.takePreciseCoverage");
    return result.flatMap(({ functions }) => functions).reduce((sum, { ranges }) => sum + ranges[0].count, 0);
  } finally {
    session.disconnect();
  }
}

describe("ten times the input takes at most twelve times the calls", () => {
  const keys = (count) => Object.fromEntries(times(count, (index) => [`key${index}`, "value"]));
  const configMap = (name, data) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });
  const machines = (count) => [...cluster(), ...times(count, (index) => handWritten(`m${index}`)).flat()];
  const refused = (work) => expect(work).rejects.toBeInstanceOf(core.ManifestError);

  test.for([
    ["objects that are applied", 15, (fleet, count) => fleet.apply(...machines(count))],
    ["objects that are planned", 15, (fleet, count) => fleet.plan(...machines(count))],
    ["replicas that are planned", 100, (fleet, count) => fleet.plan(...cluster(), pool(count))],
    ["keys of one mapping", 300, (fleet, count) => fleet.apply(configMap("a", keys(count)))],
    ["mistakes in one mapping", 300, (fleet, count) => refused(fleet.apply(pool(1, keys(count))))],
    [
      "empty values in one list",
      100,
      (fleet, count) => {
        const readinessGates = times(count, () => ({ conditionType: "A", polarity: "" }));
        return refused(fleet.apply(pool(1, { machine: { readinessGates } })));
      },
    ],
    [
      "files with a mistake",
      100,
      (fleet, count) =>
        refused(
          core.prepareManifests(
            times(count, (n) => ({ name: `${n}`, text: "[" })),
            fleet,
          ),
        ),
    ],
    ["variables", 1_000, (_, count) => core.substitute([{ name: "t", text: "${A}\n".repeat(count) }], { A: "a" })],
  ])("%s", async ([, size, work]) => {
    const costOf = async (count) => {
      const fleet = await newFleet();
      return callsOf(() => work(fleet, count));
    };
    await costOf(1);
    const ratio = (await costOf(size * 10)) / (await costOf(size));
    expect(ratio).toBeGreaterThan(1);
    expect(ratio).toBeLessThan(12);
  });
});
