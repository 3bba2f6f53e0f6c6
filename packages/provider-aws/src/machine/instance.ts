// An EC2 instance in the engine's terms.

import type { Instance as Ec2Instance, InstanceStateName } from "@aws-sdk/client-ec2";
import type { BatchSlot, Instance } from "@ironherd/core/provider";
import { invalid } from "../aws/errors.ts";
import { identityOf, Tag, type Tags, tagsOf } from "../tags.ts";
import { addressesOf, interfacesOf } from "./addresses.ts";

export interface NetworkInterface {
  id: string;
  groupIDs: string[];
  /** It ends with the instance. */
  ours: boolean;
}

/** With what can change in place, so that `ensure` is called when it drifts and needs no call to see it. */
export interface ObservedInstance extends Instance {
  id: string;
  vpcID: string | undefined;
  tags: Tags;
  /** Volumes that end with it, and so not those of its Pods. */
  volumeIDs: string[];
  /** The primary one is first. */
  interfaces: NetworkInterface[];
  /** Its Machine is being deleted, so it must leave the load balancer. */
  leaving?: boolean;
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

/** The tag alone proves nothing, because the console copies tags to a look-alike instance. */
export const slotOf = (instance: Ec2Instance): BatchSlot | undefined =>
  instance.ClientToken && tagsOf(instance)[Tag.batch] === instance.ClientToken
    ? { token: instance.ClientToken, index: instance.AmiLaunchIndex! }
    : undefined;

export function instanceOf(instance: Ec2Instance): ObservedInstance {
  const { InstanceId: instanceID, State: { Name: instanceState = "pending" } = {} } = instance;
  const zone = instance.Placement?.AvailabilityZone;
  const volumes = (instance.BlockDeviceMappings ?? []).filter(({ Ebs }) => Ebs?.DeleteOnTermination);
  return {
    providerID: `aws:///${zone}/${instanceID}`,
    identity: identityOf(instance),
    slot: slotOf(instance),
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
    interfaces: interfacesOf(instance).map(({ NetworkInterfaceId, Groups = [], Attachment }) => ({
      id: NetworkInterfaceId!,
      groupIDs: Groups.map(({ GroupId }) => GroupId!).toSorted(),
      ours: Attachment?.DeleteOnTermination ?? false,
    })),
  };
}
