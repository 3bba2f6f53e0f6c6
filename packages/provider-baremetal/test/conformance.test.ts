import { conformance } from "@ironherd/core/testing";
import provider from "@ironherd/provider-baremetal";
import { expect, test } from "vitest";
import { cluster, hostsOf, LIVE } from "./support/objects.ts";
import { redfish } from "./support/site.ts";

async function open() {
  const lab = await redfish({ systems: 3 });
  return {
    objects: [cluster({ name: "conformance" })[1], ...hostsOf(lab)],
    machineSpec: LIVE,
    env: {},
    instances: async () => lab.servers.filter(({ power }) => power === "On").map(({ id }) => id),
    resources: async () =>
      lab.servers.flatMap(({ id, drives }) => drives.filter(({ image }) => image).map(() => `media of ${id}`)),
  };
}

test.for(conformance({ provider, open, speed: 50 }))("conformance: $name", async ({ run }) => {
  await expect(run()).resolves.toBeUndefined();
});
