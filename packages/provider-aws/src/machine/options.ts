// The parts of a RunInstances request that follow from the spec alone. Pure.

import type { BlockDeviceMapping, RunInstancesRequest, VolumeType } from "@aws-sdk/client-ec2";
import { type AWSMachineSpec, isSpot, type Volume } from "../api/machine.ts";

const unlessEmpty = <T extends object>(fields: T) =>
  Object.values(fields).some((value) => value !== undefined) ? fields : undefined;

export const mappingOf = (volume: Volume, deviceName = volume.deviceName): BlockDeviceMapping => ({
  DeviceName: deviceName,
  Ebs: {
    DeleteOnTermination: true,
    VolumeSize: volume.size,
    VolumeType: volume.type as VolumeType | undefined,
    Iops: volume.iops || undefined,
    Throughput: volume.throughput || undefined,
    Encrypted: volume.encryptionKey ? true : volume.encrypted,
    KmsKeyId: volume.encryptionKey || undefined,
  },
});

function interfacesOf(spec: AWSMachineSpec, subnetID: string | undefined, groupIDs: string[]) {
  if (spec.networkInterfaces?.length)
    return spec.networkInterfaces.map((NetworkInterfaceId, DeviceIndex) => ({ NetworkInterfaceId, DeviceIndex }));
  const traits = unlessEmpty({
    AssociatePublicIpAddress: spec.publicIP,
    InterfaceType: spec.networkInterfaceType === "efa" ? "efa" : undefined,
    ...(spec.assignPrimaryIPv6 === "enabled" && { PrimaryIpv6: true, Ipv6AddressCount: 1 }),
  });
  const Groups = groupIDs.length > 0 ? groupIDs : undefined;
  return traits && [{ DeviceIndex: 0, SubnetId: subnetID, Groups, DeleteOnTermination: true, ...traits }];
}

function marketOf(spec: AWSMachineSpec): RunInstancesRequest["InstanceMarketOptions"] {
  if (spec.marketType === "CapacityBlock") return { MarketType: "capacity-block" };
  if (!isSpot(spec)) return undefined;
  // A request that outlived its instance would launch another, which no Machine knows.
  const once = { SpotInstanceType: "one-time", InstanceInterruptionBehavior: "terminate" } as const;
  return { MarketType: "spot", SpotOptions: { ...once, MaxPrice: spec.spotMarketOptions?.maxPrice || undefined } };
}

const PREFERENCES = {
  "": undefined,
  None: "none",
  Open: "open",
  CapacityReservationsOnly: "capacity-reservations-only",
} as const;

export function optionsOf(
  spec: AWSMachineSpec,
  subnetID: string | undefined,
  groupIDs: string[],
): Partial<RunInstancesRequest> {
  const { instanceMetadataOptions: metadata = {}, privateDnsName: dns = {}, cpuOptions: cpu = {} } = spec;
  return {
    NetworkInterfaces: interfacesOf(spec, subnetID, groupIDs),
    InstanceMarketOptions: marketOf(spec),
    CapacityReservationSpecification: unlessEmpty({
      CapacityReservationPreference: PREFERENCES[spec.capacityReservationPreference ?? ""],
      CapacityReservationTarget: unlessEmpty({ CapacityReservationId: spec.capacityReservationId || undefined }),
    }),
    CpuOptions: unlessEmpty({
      AmdSevSnp: cpu.confidentialCompute && (cpu.confidentialCompute === "Disabled" ? "disabled" : "enabled"),
      NestedVirtualization: cpu.nestedVirtualization,
    } as const),
    MetadataOptions: {
      HttpEndpoint: metadata.httpEndpoint,
      HttpProtocolIpv6: metadata.httpProtocolIpv6,
      // Some images default to two hops, which would let Pods use the instance's role.
      HttpPutResponseHopLimit: metadata.httpPutResponseHopLimit ?? 1,
      HttpTokens: metadata.httpTokens,
      InstanceMetadataTags: metadata.instanceMetadataTags,
    },
    Placement: unlessEmpty({
      GroupName: spec.placementGroupName || undefined,
      PartitionNumber: spec.placementGroupPartition,
      Tenancy: spec.tenancy || undefined,
      HostId: spec.hostID || undefined,
      Affinity: spec.dynamicHostAllocation ? "host" : spec.tenancy === "host" ? spec.hostAffinity : undefined,
    }),
    PrivateDnsNameOptions: unlessEmpty({
      HostnameType: dns.hostnameType,
      EnableResourceNameDnsARecord: dns.enableResourceNameDnsARecord,
      EnableResourceNameDnsAAAARecord: dns.enableResourceNameDnsAAAARecord,
    }),
  };
}
