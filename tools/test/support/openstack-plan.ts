// Holds `plan` to what the OpenStack driver then sends, on the fake or on the lab.

import * as core from "@ironherd/core";
import { expect } from "vitest";
import { sourceOf } from "../../../packages/core/test/support/fleet.ts";
import { cluster, SMALL } from "./openstack.ts";

/** What each request makes, changes or removes. */
const EFFECTS: [RegExp, string?][] = [
  [/^POST .*\/networks$/, "create network"],
  [/^POST .*\/subnets$/, "create subnet"],
  [/^PUT .*\/subnets\/[^/]+$/, "update subnet"],
  [/^POST .*\/routers$/, "create router"],
  [/^POST .*\/security-groups$/, "create security group"],
  [/^POST .*\/security-group-rules$/, "create firewall rule"],
  [/^DELETE .*\/security-group-rules\//, "delete firewall rule"],
  [/^POST .*\/floatingips$/, "create floating IP"],
  [/^POST .*\/loadbalancers$/, "create load balancer"],
  [/^POST .*\/listeners$/, "create listener"],
  [/^PUT .*\/(listeners|healthmonitors)\//, "update listener"],
  [/^DELETE .*\/listeners\//, "delete listener"],
  [/^POST .*\/servers$/, "create bastion"],
  // Reads, and requests that only complete one of the above.
  [/^GET|\/tokens$|\/tags|add_router_interface|\/(pools|healthmonitors|ports)\b|^PUT .*\/floatingips\//],
];

const effectsOf = ({ line, body }) => {
  const [, effect] = EFFECTS.find(([pattern]) => pattern.test(line)) ?? [undefined, line];
  return effect
    ? Array(body?.security_group_rules?.filter(({ direction }) => direction === "ingress").length ?? 1).fill(effect)
    : [];
};

const bgp = {
  name: "bgp",
  direction: "ingress",
  protocol: "tcp",
  portRangeMin: 179,
  portRangeMax: 179,
  remoteManagedGroups: ["controlplane", "worker"],
};
const balanced = (managedLoadBalancer) => ({ apiServer: { managedLoadBalancer } });

/** Each replaces those fields of the spec that the one before has left. */
const EDITS = {
  "a new cluster": balanced({}),
  "name servers": { managedSubnets: [{ cidr: "10.6.0.0/24", dnsNameservers: ["192.0.2.53"] }] },
  "a CNI's rules": { managedSecurityGroups: { clusterNodesSecurityGroupRules: [bgp] } },
  "all traffic in their place": { managedSecurityGroups: { allowAllInClusterTraffic: true } },
  "another port": balanced({ additionalPorts: [22623] }),
  "another monitor, and one port again": balanced({ monitor: { delay: 20 } }),
  "a bastion": { bastion: { spec: SMALL } },
};

/** `calls` is the recording proxy's list. */
export async function expectPlansToHold(fleet, calls) {
  let spec = {};
  for (const [title, edit] of Object.entries(EDITS)) {
    const objects = cluster((spec = { ...spec, ...edit }));
    const from = calls.length;
    const [{ changes }] = (await core.planInFull(await core.prepareManifests([sourceOf(objects)], fleet), fleet))
      .infrastructure;
    expect(calls).toHaveLength(from);
    await fleet.up(objects, 0);
    await fleet.stop();
    // Neutron itself may give a new group its rules for outbound traffic, so those are not counted.
    const planned = changes.filter((change) => !change.name.endsWith("to anywhere"));
    expect
      .soft([title, calls.slice(from).flatMap(effectsOf).sort()])
      .toEqual([title, planned.map(({ action, type }) => `${action} ${type}`).sort()]);
  }
}

/** The last line that the instance of the Machine "a" has written to its console. */
export async function consoleLogOf(fleet) {
  const target = await core.findObject(fleet.store, core.Machine, { namespace: "default", name: "a" });
  return (await core.describeObject({ ...fleet, consoleLines: 1 }, target)).console;
}
