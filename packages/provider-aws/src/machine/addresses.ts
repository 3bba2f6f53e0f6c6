import type { Instance } from "@aws-sdk/client-ec2";
import type { Address } from "@ironherd/core/provider";
import { type Aws, filter } from "../aws/client.ts";
import { unlessDenied } from "../aws/errors.ts";

const DOMAIN_MAX_AGE_MS = 600_000;

export const interfacesOf = ({ NetworkInterfaces = [] }: Instance) =>
  NetworkInterfaces.toSorted((a, b) => (a.Attachment?.DeviceIndex ?? 0) - (b.Attachment?.DeviceIndex ?? 0));

/** Those of every interface, the primary one's first. With `domain`, each private name is given in it too. */
export function addressesOf(instance: Instance, domain?: string): Address[] {
  const { PublicDnsName, PublicIpAddress: PublicIp, Ipv6Address } = instance;
  const primary = { ...instance, Ipv6Addresses: [{ Ipv6Address }], Association: { PublicDnsName, PublicIp } };
  const all = [primary, ...interfacesOf(instance)].flatMap(
    ({ PrivateDnsName: name, PrivateIpAddress, Ipv6Addresses = [], Association }) => [
      { type: "InternalDNS", address: name },
      { type: "InternalDNS", address: name && domain && `${name.split(".")[0]}.${domain}` },
      { type: "InternalIP", address: PrivateIpAddress },
      ...Ipv6Addresses.map((one) => ({ type: "InternalIP", address: one.Ipv6Address })),
      { type: "ExternalDNS", address: Association?.PublicDnsName },
      { type: "ExternalIP", address: Association?.PublicIp },
    ],
  );
  const distinct = new Map(all.filter(({ address }) => address).map((one) => [`${one.type} ${one.address}`, one]));
  return [...distinct.values()] as Address[];
}

/** The domain in a VPC's DHCP options. Undefined also where the manager may not read them. */
export async function dhcpDomainOf(aws: Aws, vpcID: string): Promise<string | undefined> {
  const [domain] = await aws.lookUp(
    ["domain", vpcID],
    async (all) => {
      const vpcs = await all.ec2("DescribeVpcs", { Filters: [filter("vpc-id", vpcID)] }).catch(unlessDenied);
      const id = vpcs?.Vpcs?.[0]?.DhcpOptionsId;
      if (!id?.startsWith("dopt-")) return [undefined];
      const Filters = [filter("dhcp-options-id", id)];
      const options = await all.ec2("DescribeDhcpOptions", { Filters }).catch(unlessDenied);
      const setting = options?.DhcpOptions?.[0]?.DhcpConfigurations?.find(({ Key }) => Key === "domain-name");
      return [setting?.Values?.[0]?.Value?.split(" ")[0]];
    },
    DOMAIN_MAX_AGE_MS,
  );
  return domain;
}
