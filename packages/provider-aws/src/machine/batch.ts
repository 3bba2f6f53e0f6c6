import type { Instance } from "@aws-sdk/client-ec2";
import { type BatchLauncher, type BatchSlot, digest, type MachineContext } from "@ironherd/core/provider";
import type { Aws } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import type { Settings } from "../settings.ts";
import { Tag, tagList } from "../tags.ts";
import { rootOf, storeBootstrapData } from "./bootstrap-storage.ts";
import { ownershipTagsOf } from "./desired.ts";
import { instanceOf, type ObservedInstance } from "./instance.ts";
import { type Launch, requestFor } from "./launch.ts";
import { partsOf } from "./update.ts";
// Launches alike machines with one RunInstances request. A request has one user data and one set of tags, so each
// instance picks its bootstrap data by its launch index, and gets its own tags afterwards.

const OWN_TAGS: string[] = ["Name", "MachineName", Tag.identity];
/** A resource has at most 50 tags. This leaves room for the batch's, and for the two that record updates. */
const MOST_TAGS = 47;

/** The launch without what differs between the members of a batch. Undefined for one that must go alone. */
function sharedPartOf(launch: Launch, { identity, machine }: MachineContext): Launch | undefined {
  const { stash, tags, options, clientToken: _token, requestDigest: _digest, abandoned: _abandoned, ...rest } = launch;
  // An instance can read the data of the others in its batch, and a control plane's holds the cluster's keys.
  if (machine?.controlPlane || !launch.subnetID || Object.keys(tags).length > MOST_TAGS) return undefined;
  // Such an instance may read its name at boot, before it has one.
  if (options?.MetadataOptions?.InstanceMetadataTags === "enabled") return undefined;
  if (stash && (stash.backend === "s3" || stash.prefix !== rootOf(stash.backend) + identity)) return undefined;
  return {
    ...rest,
    options,
    stash: stash && { backend: stash.backend, prefix: `${rootOf(stash.backend)}{}`, count: stash.count },
    tags: Object.fromEntries(Object.entries(tags).filter(([key]) => !OWN_TAGS.includes(key))),
  };
}

export function batchLauncher(aws: Aws, context: MachineContext<Launch>, settings: Settings): BatchLauncher<Launch> {
  return {
    maxSize: context.host.intercept ? 1 : settings.batchSize,
    instanceRate: settings.instanceRate,

    keyOf(launch, { value }) {
      const shared = sharedPartOf(launch, context);
      return shared && digest([shared, shared.stash ? undefined : value.toString("base64")], 32);
    },

    async stage({ stash, tags }, { value }) {
      if (stash) await storeBootstrapData(aws, stash, value, context.identity, tags);
    },

    async create(launch, bootstrap, { token, identities }) {
      const shared = sharedPartOf(launch, context)!;
      // Sorted, because a repeated request must be the same whichever member sends it.
      const tags = Object.fromEntries(
        Object.entries({ ...shared.tags, [Tag.batch]: token }).toSorted(([a], [b]) => (a < b ? -1 : 1)),
      );
      const { Instances = [] } = await aws.ec2("RunInstances", {
        ...requestFor({ ...shared, tags, members: identities }, token, bootstrap),
        // The first try asks for all or none, because moto and LocalStack launch only `MinCount`.
        MinCount: shared.partial ? 1 : identities.length,
        MaxCount: identities.length,
      });
      if (context.host.intercept) throw invalid("A dry run launches no instance");
      if (Instances.length === 0) throw new Error("RunInstances names no instance");
      return Instances.map((one) => ({ ...instanceOf(one), slot: { token, index: one.AmiLaunchIndex! } }));
    },
  };
}

export async function instancesInSlots(aws: Aws, slots: readonly BatchSlot[] = []): Promise<Instance[]> {
  const found = slots.map(async ({ token, index }) =>
    (await aws.instancesOfBatch(token)).filter(({ AmiLaunchIndex }) => AmiLaunchIndex === index),
  );
  return (await Promise.all(found)).flat();
}

/** Gives an instance of a batch the tags that a single launch would have given it. */
export async function withOwnTags(aws: Aws, context: MachineContext<Launch>, instance: ObservedInstance) {
  if (!instance.slot || instance.tags[Tag.identity]) return instance;
  const launched = Object.entries(context.recorded?.tags ?? {}).filter(([key]) => OWN_TAGS.includes(key));
  const tags = { ...Object.fromEntries(launched), ...ownershipTagsOf(context) };
  await aws.ec2("CreateTags", { Resources: partsOf(instance), Tags: tagList(tags) });
  return { ...instance, tags: { ...instance.tags, ...tags } };
}
