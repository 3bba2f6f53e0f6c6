import { join } from "node:path";
import * as core from "@ironherd/core";
import { describe, expect, test } from "vitest";
import { cluster, namesOf, newFleet, pool, runningFleet, scratchFolder } from "../support/fleet.ts";

const paused = (fleet, type = core.Cluster, name = "demo") => fleet.condition(type, name, "Paused");

async function backedUp(source) {
  const directory = join(scratchFolder(), "backup");
  await core.backUp({ ...source, source: source.store, namespace: "default", directory });
  return directory;
}

/** A live pool of two, and a second manager with its backup restored. */
async function withStandby() {
  const source = await runningFleet([pool(2)]);
  const directory = await backedUp(source);
  const copy = await newFleet();
  const restore = (more = {}) => core.restore({ ...copy, target: copy.store, directory, ...more });
  await restore();
  copy.manage();
  return { source, copy, restore };
}

describe("a restored cluster acts only once it is activated", () => {
  test.for([
    ["is applied unpaused", (copy) => copy.apply(...cluster({ paused: false }))],
    [
      "loses its annotations and its pause",
      (copy) => copy.patch(core.Cluster, "demo", { metadata: { annotations: null }, spec: { paused: null } }),
    ],
    [
      "was restored by a release that only marked it",
      async (copy) => {
        await copy.delete(core.ConfigMap, "demo-ironherd-standby");
        await copy.apply(...cluster({ paused: false }));
      },
    ],
  ])("although it %s", async ([, unpause]) => {
    const { source, copy, restore } = await withStandby();
    const instances = namesOf(await source.instances());
    await unpause(copy);
    await copy.apply(pool(1));
    await copy.quiet();
    expect(namesOf(await source.instances())).toEqual(instances);
    expect(await paused(copy)).toMatchObject({ status: "True", message: expect.stringContaining("--activate") });

    await source.stop();
    await restore({ activate: true });
    await expect.poll(source.instances).toHaveLength(1);
    expect(await copy.list(core.ConfigMap)).toEqual([]);
  });
});
