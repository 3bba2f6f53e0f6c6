import { expect, test } from "vitest";
import { consoleLogOf, expectPlansToHold } from "../../../tools/test/support/openstack-plan.ts";
import { cluster, fakeFleet, machine } from "../../../tools/test/support/openstack.ts";

test("plan shows for each edit the changes that the driver then makes", async () => {
  const fleet = await fakeFleet();
  await expectPlansToHold(fleet, fleet.cloud.calls);
});

test("describe reads a Machine's console log", async () => {
  const fleet = await fakeFleet();
  await fleet.up([...cluster(), ...machine("a")], 1);
  expect([await consoleLogOf(fleet), fleet.all("servers").length]).toEqual([{ lines: ["LAST LINE"] }, 1]);
});
