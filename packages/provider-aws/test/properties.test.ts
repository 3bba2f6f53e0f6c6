import { BlockList } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { canonical, defaultSubnets } from "../src/cluster/layout.ts";
import { instanceOf, parseProviderID } from "../src/machine/instance.ts";

const holds = (...args) => fc.assert(fc.property(...args), { seed: 1 });

function contains(block, other) {
  const [[address, bits], [otherAddress, otherBits]] = [block.split("/"), other.split("/")];
  const list = new BlockList();
  list.addSubnet(address, Number(bits));
  return Number(otherBits) >= Number(bits) && list.check(otherAddress);
}

test("a provider ID gives back its instance and region, in ordinary, local and Wavelength zones", () => {
  const region = fc.constantFrom("us-east-1", "ap-southeast-2", "us-gov-west-1", "cn-north-1");
  const zone = fc.constantFrom("a", "f", "-lax-1a", "-wl1-bos-wlz-1");
  holds(region, zone, fc.stringMatching(/^i-[0-9a-f]{17}$/), (name, suffix, instanceID) => {
    const { providerID } = instanceOf({ InstanceId: instanceID, Placement: { AvailabilityZone: name + suffix } });
    expect(parseProviderID(providerID)).toEqual({ region: name, instanceID });
  });
});

test("the default subnets lie within the VPC, and none within another", () => {
  holds(fc.ipV4(), fc.integer({ min: 16, max: 22 }), fc.integer({ min: 1, max: 6 }), (address, bits, count) => {
    const block = `${address}/${bits}`;
    const zones = Array.from({ length: count }, (_, index) => `zone-${index}`);
    const subnets = defaultSubnets("demo", block, zones, {}).map(({ cidrBlock }) => cidrBlock);
    expect(subnets.filter((subnet) => contains(block, subnet) && canonical(subnet) === subnet)).toHaveLength(2 * count);
    expect(subnets.flatMap((one) => subnets.filter((other) => contains(one, other)))).toEqual(subnets);
  });
});
