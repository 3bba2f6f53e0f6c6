// Keeps the newest version of a pool's launch template as declared.

import type { _InstanceType, LaunchTemplate, RequestLaunchTemplateData } from "@aws-sdk/client-ec2";
import { type BootstrapData, digest, type PoolTemplate } from "@ironherd/core/provider";
import { asMachineSpec, NO_TYPE } from "../api/pool.ts";
import { invalid } from "../aws/errors.ts";
import { storeBootstrapData } from "../machine/bootstrap-storage.ts";
import { type Delivery, MAX_USER_DATA_BYTES, planDelivery, userDataOf } from "../machine/delivery.ts";
import { notPublished, wantedGroups } from "../machine/desired.ts";
import { profileOf } from "../machine/launch.ts";
import { mappingOf, optionsOf } from "../machine/options.ts";
import { lookUpImage, rootVolumeOf } from "../machine/resolve.ts";
import { retagEc2, tagChanges, tagList, tagsOf, withKeys } from "../tags.ts";
import { type Found, type PoolScope, poolTags } from "./scope.ts";

/** Each new join token makes a version, and EC2 allows only so many. */
const KEPT_VERSIONS = 10;

/** The bucket's policy lets the workers' roles read what is under `node/`. */
export const dataKeyOf = (identity: string) => `node/pool-${identity}`;

function deliveryOf({ aws, context: { identity }, spec, cluster }: PoolScope, bootstrap: BootstrapData): Delivery {
  const { name: bucket, presignedURLDuration } = cluster.spec.s3Bucket ?? {};
  const machine = { ...asMachineSpec(spec), uncompressedUserData: bootstrap.value.length <= MAX_USER_DATA_BYTES };
  const delivery = planDelivery(
    { spec: machine, identity, region: aws.region, bucket, key: dataKeyOf(identity), earlier: [] },
    bootstrap,
  );
  if (delivery.stash && presignedURLDuration)
    throw invalid(
      "A presigned URL would expire in a launch template: set spec.ignition.storageType to UnencryptedUserData",
    );
  return delivery;
}

async function dataOf(
  scope: PoolScope,
  { version, bootstrap }: PoolTemplate,
  delivery: Delivery,
): Promise<RequestLaunchTemplateData> {
  const { aws, cluster } = scope;
  const spec = asMachineSpec(scope.spec);
  if (!spec.instanceType) throw invalid(`spec.awsLaunchTemplate.instanceType ${NO_TYPE}`);
  const groupIDs = await wantedGroups({ aws, spec, cluster, context: {} }, cluster.spec.network?.vpc?.id);
  if (!groupIDs) throw notPublished("security groups");
  const imageID = spec.ami?.id ?? (await lookUpImage(aws, spec, cluster.spec, version)).ImageId!;
  const volumes = [
    (await rootVolumeOf({ aws, spec }, imageID)) ?? [],
    spec.nonRootVolumes?.map((one) => mappingOf(one)) ?? [],
  ].flat();
  const { InstanceMarketOptions, CapacityReservationSpecification, MetadataOptions, PrivateDnsNameOptions } = optionsOf(
    spec,
    undefined,
    [],
  );
  return {
    InstanceType: spec.instanceType as _InstanceType,
    ImageId: imageID,
    SecurityGroupIds: groupIDs.length > 0 ? groupIDs : undefined,
    IamInstanceProfile: profileOf(spec.iamInstanceProfile || undefined),
    KeyName: (spec.sshKeyName ?? cluster.spec.sshKeyName) || undefined,
    BlockDeviceMappings: volumes.length > 0 ? volumes : undefined,
    UserData: userDataOf(
      delivery,
      bootstrap,
      bootstrap.format === "ignition" ? undefined : "have the machine fetch its larger files at boot",
    ),
    TagSpecifications: (["instance", "volume"] as const).map((ResourceType) => ({
      ResourceType,
      Tags: tagList(poolTags(scope)),
    })),
    EnclaveOptions: scope.spec.awsLaunchTemplate.enclaveOptions?.enabled ? { Enabled: true } : undefined,
    InstanceMarketOptions,
    CapacityReservationSpecification,
    MetadataOptions,
    PrivateDnsNameOptions,
  };
}

/** Undefined while an earlier create may have made one that AWS does not show yet. */
export async function ensureLaunchTemplate(
  scope: PoolScope,
  found: Found,
  wanted: PoolTemplate,
): Promise<LaunchTemplate | undefined> {
  const { aws, name: LaunchTemplateName, context, creates } = scope;
  const [delivery, tags] = [deliveryOf(scope, wanted.bootstrap), poolTags(scope)];
  const LaunchTemplateData = await dataOf(scope, wanted, delivery);
  const VersionDescription = `ironherd ${digest([LaunchTemplateData, wanted.bootstrap.value.toString("base64")], 32)}`;
  const storeData = async () =>
    delivery.stash && storeBootstrapData(aws, delivery.stash, wanted.bootstrap.value, context.identity, tags);

  if (!found.template) {
    const TagSpecifications = [{ ResourceType: "launch-template" as const, Tags: tagList(withKeys(tags)) }];
    const request = { LaunchTemplateName, LaunchTemplateData, VersionDescription, TagSpecifications };
    const made = await creates.send("template", () => aws.ec2("CreateLaunchTemplate", request));
    // After the template, since a deletion looks for the data only while the template exists.
    if (made) await storeData();
    return made?.LaunchTemplate;
  }

  const { LaunchTemplateId = "", DefaultVersionNumber = 1 } = found.template;
  const changes = tagChanges(tagsOf(found.template), tags);
  if (changes) await retagEc2(aws, [LaunchTemplateId], changes);
  const { LaunchTemplateVersions: [latest] = [] } = await aws.ec2("DescribeLaunchTemplateVersions", {
    LaunchTemplateId,
    Versions: ["$Latest"],
  });
  const isCurrent = latest?.VersionDescription === VersionDescription;
  if (!isCurrent || !found.group) await storeData();
  if (isCurrent) return found.template;

  const { LaunchTemplateVersion: made } = await aws.ec2("CreateLaunchTemplateVersion", {
    LaunchTemplateId,
    LaunchTemplateData,
    VersionDescription,
  });
  const expired = (made?.VersionNumber ?? 0) - KEPT_VERSIONS;
  if (expired > DefaultVersionNumber)
    await aws.ec2("DeleteLaunchTemplateVersions", { LaunchTemplateId, Versions: [String(expired)] });
  return { ...found.template, LatestVersionNumber: made?.VersionNumber };
}
