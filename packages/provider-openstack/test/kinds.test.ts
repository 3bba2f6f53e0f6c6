import openstack, { OpenStackCluster, OpenStackMachineTemplate } from "@ironherd/provider-openstack";
import { expect, test } from "vitest";
import { cluster, credentials, infra, machine, named, SMALL } from "../../../tools/test/support/openstack.ts";
import { newFleet } from "../../core/test/support/fleet.ts";

const identityRef = { name: "credentials", cloudName: "lab" };

async function applied(objects) {
  const fleet = await newFleet({ providers: [openstack] });
  await fleet.apply(credentials("{}"), ...objects);
  return fleet;
}

test("v1beta1 is read as v1beta2, with each disable turned into an enable", async () => {
  const old = { flavor: "m1.small", image: SMALL.image, ports: [{ disablePortSecurity: true }, {}] };
  const converted = { ...SMALL, ports: [{ enablePortSecurity: false }, {}] };
  const common = { identityRef, managedSubnets: [{ cidr: "10.6.0.0/24" }] };
  const rules = [{ name: "all", direction: "ingress" }];
  const fleet = await applied([
    infra("OpenStackMachineTemplate", "old", { template: { spec: old } }, "v1beta1"),
    infra(
      "OpenStackCluster",
      "old",
      {
        ...common,
        apiServerPort: 443,
        apiServerLoadBalancer: { enabled: true },
        disableAPIServerFloatingIP: true,
        disableExternalNetwork: false,
        disablePortSecurity: true,
        networkMTU: 1_400,
        managedSecurityGroups: { allNodesSecurityGroupRules: rules },
        bastion: { spec: old },
      },
      "v1beta1",
    ),
  ]);
  expect((await fleet.get(OpenStackMachineTemplate, "old")).spec.template.spec).toEqual(converted);
  expect((await fleet.get(OpenStackCluster, "old")).spec).toEqual({
    ...common,
    apiServer: { port: 443, managedLoadBalancer: { enabled: true }, enableFloatingIP: false },
    enableExternalNetwork: true,
    managedNetwork: { enablePortSecurity: false, mtu: 1_400 },
    managedSecurityGroups: { clusterNodesSecurityGroupRules: rules },
    bastion: { spec: converted },
  });
});

test.for([
  [cluster({ network: named("mine") }), "cannot stand beside network"],
  [cluster({ managedSubnets: [{ cidr: "10.6.0.0" }] }), "must be a range"],
  [cluster({ enableExternalNetwork: false }), "needs a balancer, a floating IP or a fixedIP"],
  [cluster({ identityRef: { ...identityRef, name: "typo" } }), "names Secret default/typo"],
  [[...cluster(), ...machine("a", { image: { filter: {} } })], "needs an id or a filter"],
  [[...cluster(), ...machine("a", { tags: ["ironherd=someone-else"] })], "reserved for Ironherd's ownership tags"],
  [[...cluster(), ...machine("a", { floatingIPPoolRef: { name: "pool" } })], "floatingIPPoolRef.kind is required"],
  [[...cluster(), ...machine("a", { image: { id: "a", imageRef: { name: "orc" } } })], "or else an imageRef"],
])("up refuses a mistake by name: %#", ([objects, words]) => expect(applied(objects)).rejects.toThrow(words));
