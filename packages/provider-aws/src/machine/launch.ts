// What is recorded before a launch, and the RunInstances request that is made of it.

import type { _InstanceType, BlockDeviceMapping, ResourceType, RunInstancesRequest } from "@aws-sdk/client-ec2";
import type { BootstrapData } from "@ironherd/core/provider";
import type { IdentityRef } from "../api/identities.ts";
import { tagList, type Tags } from "../tags.ts";
import type { BootstrapStorage } from "./bootstrap-storage.ts";
import { type Delivery, userDataOf } from "./delivery.ts";

/**
 * Stored in users' clusters: fields may be added, and a record without them must give the request that it
 * always gave. A client token holds only within one zone and for equal parameters, so a retry must send
 * these again, and not what a filter would find by then.
 */
export interface Launch extends Delivery {
  instanceType: string;
  imageID: string;
  /** Absent where the instance is given interfaces that exist. */
  subnetID?: string;
  securityGroupIDs: string[];
  instanceProfile?: string;
  keyName?: string;
  rootVolume?: BlockDeviceMapping;
  otherVolumes?: BlockDeviceMapping[];
  tags: Tags;
  /** The rest of the request, as it is sent. */
  options?: Partial<RunInstancesRequest>;
  /** A Dedicated Host to allocate for it. This or an earlier attempt may have one. */
  host?: { zone?: string; tags?: Tags };
  /** The identity unless set. */
  clientToken?: string;
  /** Of the request with which the token is used. */
  requestDigest?: string;
  /** An earlier try has failed, so a batch takes as many instances as EC2 has. */
  partial?: boolean;
  /** For deleting it once its AWSCluster is gone. */
  identityRef?: IdentityRef;
  /** Bootstrap data that was stored for rejected launches, and is still to be deleted. */
  abandoned?: BootstrapStorage[];
}

export const profileOf = (profile: string | undefined) =>
  profile === undefined ? undefined : profile.startsWith("arn:") ? { Arn: profile } : { Name: profile };

export function requestFor(launch: Launch, identity: string, bootstrap: BootstrapData): RunInstancesRequest {
  const { securityGroupIDs, subnetID, options } = launch;
  const volumes = [launch.rootVolume ?? [], launch.otherVolumes ?? []].flat();
  // EC2 refuses tags for a type of which the request makes none.
  const made: ResourceType[] = subnetID ? ["instance", "volume", "network-interface"] : ["instance", "volume"];
  return {
    ClientToken: launch.clientToken ?? identity,
    MinCount: 1,
    MaxCount: 1,
    InstanceType: launch.instanceType as _InstanceType,
    ImageId: launch.imageID,
    ...(!options?.NetworkInterfaces && {
      SubnetId: subnetID,
      SecurityGroupIds: securityGroupIDs.length > 0 ? securityGroupIDs : undefined,
    }),
    IamInstanceProfile: profileOf(launch.instanceProfile),
    KeyName: launch.keyName,
    BlockDeviceMappings: volumes.length > 0 ? volumes : undefined,
    UserData: userDataOf(launch, bootstrap),
    TagSpecifications: made.map((ResourceType) => ({ ResourceType, Tags: tagList(launch.tags) })),
    ...options,
  };
}
