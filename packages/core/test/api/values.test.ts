import { parseDuration } from "@ironherd/core";
import fc from "fast-check";
import { expect, test } from "vitest";
import { applyMergePatch, digest, equal, mergePatchBetween, withoutNulls } from "../../src/api/json.ts";
import { machineName } from "../../src/api/kinds/pool.ts";
import { nameAsLabel } from "../../src/api/meta.ts";
import { pool } from "../support/fleet.ts";

test("the patch between two objects turns one into the other, and changes neither", () => {
  const key = fc.constantFrom("a", "b", "constructor", "__proto__");
  const object = fc
    .object({ key, maxDepth: 3, values: [fc.nat(2), fc.constant("")] })
    .map((value) => withoutNulls(JSON.parse(JSON.stringify(value))));
  fc.assert(
    fc.property(object, object, (from, to) => {
      const before = JSON.stringify([from, to]);
      const patch = mergePatchBetween(from, to);
      expect(patch === undefined).toBe(equal(from, to));
      expect(digest(applyMergePatch(from, patch ?? {}), 64)).toBe(digest(to, 64));
      expect(JSON.stringify([from, to])).toBe(before);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.for([
  ["0", 0],
  ["1h30m", 5_400_000],
  ["1.5s", 1_500],
  ["250ms", 250],
  ["10", undefined],
  ["5 m", undefined],
  ["-5m", undefined],
  ["", undefined],
])("the duration %j is %s ms", ([text, ms]) => {
  expect(parseDuration(text)).toBe(ms);
});

test("a name too long for a label becomes its FNV-1a hash", () => {
  const name = "a".repeat(64);
  const reference = name
    .split("")
    .reduce((hash, letter) => ((hash ^ BigInt(letter.charCodeAt(0))) * 16_777_619n) % 2n ** 32n, 2_166_136_261n);
  expect(nameAsLabel(name)).toBe(
    `hash_${Buffer.from(reference.toString(16).padStart(8, "0"), "hex").toString("base64url")}_z`,
  );
  expect(nameAsLabel(name.slice(1))).toBe(name.slice(1));
});

test("a Machine's name follows the pattern, and keeps its random part when it is cut", () => {
  expect(machineName(pool(1, { machineNaming: { template: "{{.cluster.name}}-w-{{ .random }}" } }), "xxxxx")).toBe(
    "demo-w-xxxxx",
  );
  expect(machineName(pool(1, { name: "p".repeat(100) }), "xxxxx")).toBe(`${"p".repeat(58)}xxxxx`);
});
