import { simulatedProvider } from "@ironherd/core/testing";
import baremetal from "@ironherd/provider-baremetal";
import { expect, test } from "vitest";
import { cluster, INFRA, newFleet, pool } from "../../core/test/support/fleet.ts";

const host = (name, rack, spec = {}) => ({
  apiVersion: "metal3.io/v1alpha1",
  kind: "BareMetalHost",
  metadata: { name, labels: { rack } },
  spec: { online: false, ...spec },
});

function metalPool(name, replicas, matchLabels = {}) {
  const spec = { template: { spec: { customDeploy: { method: "site" }, hostSelector: { matchLabels } } } };
  const kind = "Metal3MachineTemplate";
  return [
    { apiVersion: `${INFRA}/v1beta2`, kind, metadata: { name }, spec },
    pool(replicas, { name, machine: { infrastructureRef: { apiGroup: INFRA, kind, name } } }),
  ];
}

const HOSTS = [
  host("a", "east"),
  host("b", "east"),
  host("c", "west"),
  host("d", "west", { externallyProvisioned: true }),
];

test.each([
  [metalPool("one", 3), []],
  [metalPool("one", 4), ["MachineDeployment one needs 4 more hosts, and 3 that fit are free"]],
  [metalPool("one", 2, { rack: "west" }), ["MachineDeployment one needs 2 more hosts, and 1 that fits is free"]],
  [
    [...metalPool("one", 2), ...metalPool("two", 2)],
    ["MachineDeployment one, MachineDeployment two need 4 more hosts, and 3 that fit are free"],
  ],
])("plan warns of more Machines than free hosts: $1", async (pools, expected) => {
  const fleet = await newFleet({ providers: [baremetal, simulatedProvider] });
  const { notes } = await fleet.plan(...cluster(), ...HOSTS, ...pools);
  expect(notes.map((note) => note.split(":")[0])).toEqual(expected);
});
