// An EC2 instance in the engine's terms.

import type { Instance as Ec2Instance, InstanceStateName } from "@aws-sdk/client-ec2";
import type { Address, Instance } from "@ironherd/core/provider";
import { invalid } from "../aws/errors.ts";
import { identityOf, type Tags, tagsOf } from "../tags.ts";

/** With what can change in place, so that `ensure` is called when it drifts and needs no call to see it. */
export interface ObservedInstance extends Instance {
  id: string;
  vpcID: string | undefined;
  tags: Tags;
  /** Volumes that end with it, and so not those of its Pods. */
  volumeIDs: string[];
  primaryInterface: { id: string; groupIDs: string[]; ours: boolean } | undefined;
}

const STATES: Record<InstanceStateName, Instance["state"]> = {
  pending: "pending",
  running: "running",
  stopping: "stopped",
  stopped: "stopped",
  "shutting-down": "terminating",
  terminated: "terminated",
};

export function parseProviderID(providerID: string) {
  const [, region, instanceID] =
    /^aws:\/\/.*?(?:\/([a-z]+(?:-[a-z]+)+-\d+)[^/]*)?\/(i-[0-9a-f]+)$/.exec(providerID) ?? [];
  if (instanceID) return { region, instanceID };
  throw invalid(`${providerID} is not of the form aws:///<zone>/<instance ID>`);
}

function addressesOf(instance: Ec2Instance): Address[] {
  const all: [Address["type"], string | undefined][] = [
    ["InternalDNS", instance.PrivateDnsName],
    ["InternalIP", instance.PrivateIpAddress],
    ["InternalIP", instance.Ipv6Address],
    ["ExternalDNS", instance.PublicDnsName],
    ["ExternalIP", instance.PublicIpAddress],
  ];
  return all.flatMap(([type, address]) => (address ? [{ type, address }] : []));
}

export function instanceOf(instance: Ec2Instance): ObservedInstance {
  const { InstanceId: instanceID, State: { Name: instanceState = "pending" } = {} } = instance;
  const zone = instance.Placement?.AvailabilityZone;
  const primary = instance.NetworkInterfaces?.find(({ Attachment }) => Attachment?.DeviceIndex === 0);
  const volumes = (instance.BlockDeviceMappings ?? []).filter(({ Ebs }) => Ebs?.DeleteOnTermination);
  return {
    providerID: `aws:///${zone}/${instanceID}`,
    identity: identityOf(instance),
    state: STATES[instanceState],
    message: instanceState === "pending" ? undefined : instance.StateReason?.Message,
    failureDomain: zone,
    addresses: addressesOf(instance),
    spec: { instanceID },
    status: { instanceState, interruptible: instance.InstanceLifecycle === "spot" || undefined },
    id: instanceID!,
    vpcID: instance.VpcId,
    tags: tagsOf(instance),
    volumeIDs: volumes.map(({ Ebs }) => Ebs!.VolumeId!).toSorted(),
    primaryInterface: primary && {
      id: primary.NetworkInterfaceId!,
      groupIDs: (primary.Groups ?? []).map(({ GroupId }) => GroupId!).toSorted(),
      ours: primary.Attachment?.DeleteOnTermination ?? false,
    },
  };
}
