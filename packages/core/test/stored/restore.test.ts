// restore-1 holds the metadata of a MachineSet as it was claimed, of the same after a restore, and of a Machine that it
// had just taken back.

import { expect, test } from "vitest";
import { isPendingAdoption } from "../../src/controllers/shared/adoption.ts";
import { isRestored } from "../../src/controllers/shared/restore.ts";
import { linesOf } from "../support/stored.ts";

test("the annotations of a restore 1 keep their meaning", () => {
  const [claimed, waiting, machine] = linesOf(new URL("fixtures/restore-1.jsonl", import.meta.url));
  const recreated = { ...claimed, metadata: { ...claimed.metadata, uid: "another" } };
  expect([claimed, recreated, waiting].map(isRestored)).toEqual([false, true, true]);
  expect(isPendingAdoption(machine)).toBe(true);
});
