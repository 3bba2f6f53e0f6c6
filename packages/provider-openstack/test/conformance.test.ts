import { conformance } from "@ironherd/core/testing";
import provider from "@ironherd/provider-openstack";
import { startFakeOpenStack } from "@ironherd/tools";
import { expect, test } from "vitest";
import { cluster, credentials, SMALL } from "../../../tools/test/support/openstack.ts";

async function open() {
  const cloud = await startFakeOpenStack();
  return {
    objects: [credentials(cloud.cloudsYaml()), cluster()[1]],
    machineSpec: { ...SMALL, rootVolume: { sizeGiB: 1 } },
    env: { IRONHERD_OPENSTACK_SETTLE_SECONDS: "10", IRONHERD_OPENSTACK_POLL_SECONDS: "1" },
    instances: async () => cloud.state.all("servers").map(({ id }) => id),
    resources: async () => cloud.holdings(),
    close: () => cloud.stop(),
  };
}

test.for(conformance({ provider, open }))("$name", ({ run }) => expect(run()).resolves.toBeUndefined());
