// The Dedicated Host that is allocated for one machine, and released after its instance.

import type { Host } from "@aws-sdk/client-ec2";
import { digest, type MachineContext, redact } from "@ironherd/core/provider";
import { type Aws, filter } from "../aws/client.ts";
import { identityOf, Tag, tagList } from "../tags.ts";
import type { Launch } from "./launch.ts";

export async function taggedHosts(aws: Aws): Promise<Host[]> {
  const { Hosts = [] } = await aws.ec2("DescribeHosts", { Filter: [filter("tag-key", Tag.identity)] });
  return Hosts.filter(({ State }) => !State?.startsWith("released"));
}

/** Returns the host's ID. Its client token keeps a repeat from allocating a second one. */
export async function ensureHost(
  aws: Aws,
  identity: string,
  { host, instanceType, tags }: Launch,
): Promise<string | undefined> {
  if (!host?.tags) return undefined;
  const request = { AvailabilityZone: host.zone, InstanceType: instanceType, Quantity: 1 };
  const known = (await taggedHosts(aws)).find(
    (one) =>
      identityOf(one) === identity &&
      one.AvailabilityZone === host.zone &&
      one.HostProperties?.InstanceType === instanceType,
  );
  if (known) return known.HostId;
  const TagSpecifications = [{ ResourceType: "dedicated-host" as const, Tags: tagList({ ...tags, ...host.tags }) }];
  const ClientToken = `${identity}-${digest([request, TagSpecifications], 16)}`;
  return (await aws.ec2("AllocateHosts", { ...request, TagSpecifications, ClientToken })).HostIds?.[0];
}

export async function onItsHost(aws: Aws, identity: string, launch: Launch): Promise<Launch> {
  const HostId = await ensureHost(aws, identity, launch);
  return HostId
    ? { ...launch, options: { ...launch.options, Placement: { ...launch.options?.Placement, HostId } } }
    : launch;
}

/** The Go provider records its host in the status. */
export async function releaseHosts(aws: Aws, { identity, object }: MachineContext): Promise<{ waitingFor?: string }> {
  const inherited = (object.status as { dedicatedHost?: { id?: string } } | undefined)?.dedicatedHost?.id;
  const own = (await taggedHosts(aws)).filter((one) => identityOf(one) === identity).map(({ HostId }) => HostId!);
  const HostIds = [...new Set([...own, ...(inherited ? [inherited] : [])])];
  const { Unsuccessful = [] } = HostIds.length > 0 ? await aws.ec2("ReleaseHosts", { HostIds }) : {};
  const kept = Unsuccessful.find(({ Error }) => !/NotFound|InvalidState/.test(Error?.Code ?? ""));
  return {
    waitingFor: kept && `the Dedicated Host ${kept.ResourceId} to be released (${redact(kept.Error?.Message ?? "")})`,
  };
}
