// Finds what upstream's controller had begun for a machine.

import type { Instance } from "@aws-sdk/client-ec2";
import type { MachineContext } from "@ironherd/core/provider";
import type { StoredCluster } from "../api/cluster.ts";
import type { AWSMachineSpec } from "../api/machine.ts";
import { type Aws, filter, findInstances } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { identityOf, Tag } from "../tags.ts";
import { type BootstrapStorage, rootOf } from "./bootstrap-storage.ts";
import { conventionalTags } from "./desired.ts";
import type { Launch } from "./launch.ts";
import { objectKeyOf } from "./resolve.ts";

const FINALIZER = "awsmachine.infrastructure.cluster.x-k8s.io";

/** The bootstrap data of a machine that had not joined when we took it over. */
export function inheritedStorage(
  context: MachineContext<Launch>,
  cluster: StoredCluster | undefined,
): BootstrapStorage[] {
  const { cloudInit = {}, ignition } = (context.object.spec ?? {}) as Partial<AWSMachineSpec>;
  const { secureSecretsBackend: backend = "secrets-manager", secretPrefix: prefix, secretCount: count = 0 } = cloudInit;
  if (backend === "secrets-manager" || backend === "ssm-parameter-store")
    if (prefix?.startsWith(rootOf(backend))) return [{ backend, prefix, count }];
  const bucket = cluster?.spec.s3Bucket?.name;
  const inBucket = bucket && ignition && ignition.storageType !== "UnencryptedUserData";
  return inBucket ? [{ backend: "s3", bucket, key: objectKeyOf(context) }] : [];
}

/**
 * Upstream's controller adds its finalizer, launches, and only then records the ID. If it stopped in between, its tags
 * identify the instance: MachineName has the namespace in it.
 */
export async function unrecordedInstance(
  aws: Aws,
  context: MachineContext<Launch>,
  cluster: StoredCluster | undefined,
): Promise<Instance | undefined> {
  const { object, providerID, recorded, machine } = context;
  if (providerID || recorded || !machine || !context.cluster || !object.metadata.finalizers?.includes(FINALIZER))
    return undefined;
  const vpcID = cluster?.spec.network?.vpc?.id;
  const tagged = await findInstances(
    aws,
    filter(`tag:${Tag.ownedBy(context.cluster.name)}`, "owned"),
    filter("tag:MachineName", conventionalTags(context).MachineName!),
    filter("instance-state-name", "pending", "running", "stopping", "stopped"),
    ...(vpcID ? [filter("vpc-id", vpcID)] : []),
  );
  const found = tagged.filter((instance) => identityOf(instance) === undefined);
  if (found.length < 2) return found[0];
  const ids = found.map(({ InstanceId }) => InstanceId).join(" and ");
  throw invalid(`${ids} each have this machine's tags: terminate all but one, or set spec.providerID`);
}
