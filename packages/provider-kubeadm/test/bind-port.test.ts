import { Machine, Secret } from "@ironherd/core";
import { expect, test } from "vitest";
import { namesOf } from "../../core/test/support/fleet.ts";
import { controlPlane, kubeadmCluster, kubeadmFleet } from "./support/fleet.ts";
import { authorities, releasedCluster } from "./support/released.ts";

const portsIn = async (fleet) => (await fleet.data()).map((data) => Number(/bindPort: (\d+)/.exec(data)?.[1] ?? 6443));

/** Replaces the only Machine, and resolves with the port on which the new one listens. */
async function portAfterRollout(fleet, version, kubeadmConfigSpec = fleet.declared) {
  const before = namesOf(await fleet.machines());
  await fleet.apply(controlPlane({ version, kubeadmConfigSpec }));
  expect(namesOf(await fleet.settled())).not.toEqual(before);
  return (await portsIn(fleet))[0];
}

const editData = ({ Secret: { data } }, edit) =>
  (data.value = Buffer.from(edit(Buffer.from(data.value, "base64").toString())).toString("base64"));

test("a new cluster's API servers do not listen on the Cluster's apiServerPort", async () => {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({}, { clusterNetwork: { apiServerPort: 443 } }), ...(await authorities()));
  await fleet.settled();
  expect(await portsIn(fleet)).toEqual([6443]);
  expect(await portAfterRollout(fleet, "v1.34.1")).toBe(6443);
});

test("a cluster that an earlier release made on that port keeps it, until its config names another", async () => {
  const fleet = await releasedCluster();
  expect(await portAfterRollout(fleet, "v1.34.1")).toBe(443);

  const [stripped] = namesOf(await fleet.machines());
  await fleet.patch(Machine, stripped, { metadata: { annotations: null } });
  expect(await portAfterRollout(fleet, "v1.34.2")).toBe(443);

  await fleet.delete(Secret, namesOf(await fleet.machines())[0]);
  expect(await portAfterRollout(fleet, "v1.34.3")).toBe(443);

  const joinConfiguration = { controlPlane: { localAPIEndpoint: { bindPort: 8443 } } };
  expect(await portAfterRollout(fleet, "v1.34.3", { joinConfiguration })).toBe(8443);
});

const asIgnition = (text) =>
  JSON.stringify({ storage: { files: [{ contents: { source: `data:;base64,${btoa(text)}` } }] } });
const withoutPort = (text) => text.replace(/ +localAPIEndpoint:\n.*\n/, "");

test.for([
  ["an earlier release made with Ignition", 443, (all) => editData(all, asIgnition)],
  ["an earlier release made, restored without its bootstrap data", 443, (all) => delete all.Secret],
  ["an earlier release took over from upstream", 6443, (all) => editData(all, withoutPort)],
  ["upstream made", 6443, (all) => (editData(all, withoutPort), (all.Machine.metadata.annotations = {}))],
])("in a cluster that %s, the next Machine listens on %i", async ([, port, edit]) => {
  expect(await portAfterRollout(await releasedCluster(edit), "v1.34.1")).toBe(port);
});
