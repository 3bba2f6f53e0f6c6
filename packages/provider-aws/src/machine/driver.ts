import type { Instance } from "@aws-sdk/client-ec2";
import { isDeleting, type MachineContext, type MachineDriver } from "@ironherd/core/provider";
import { type BalancerStatus, type StoredCluster, storedCluster } from "../api/cluster.ts";
import type { AWSMachineSpec } from "../api/machine.ts";
import { invalid } from "../aws/errors.ts";
import { deregister, isLeaving, register } from "../aws/members.ts";
import { connectTo } from "../credentials/accounts.ts";
import { settingsFrom } from "../settings.ts";
import { addressesOf, dhcpDomainOf } from "./addresses.ts";
import { batchLauncher, instancesInSlots, withOwnTags } from "./batch.ts";
import { type BootstrapStorage, deleteBootstrapData, storeBootstrapData } from "./bootstrap-storage.ts";
import { ensureHost, onItsHost, releaseHosts } from "./dedicated-host.ts";
import { signed } from "./delivery.ts";
import { inheritedStorage, unrecordedInstance } from "./inherited.ts";
import { instanceOf, type ObservedInstance, parseProviderID } from "./instance.ts";
import { type Launch, requestFor } from "./launch.ts";
import { resolveLaunch } from "./resolve.ts";
import { ensureOwnershipTags, updateInPlace } from "./update.ts";

/**
 * Set to the machine's identity once its bootstrap data is deleted from AWS, so that a restart does not delete it
 * again.
 */
const BOOTSTRAP_REMOVED = "ironherd.io/bootstrap-removed";

function storagesOf(context: MachineContext<Launch>, cluster: StoredCluster | undefined): BootstrapStorage[] {
  const { object, identity, recorded } = context;
  if (object.metadata.annotations?.[BOOTSTRAP_REMOVED] === identity) return [];
  return recorded ? [recorded.stash ?? [], recorded.abandoned ?? []].flat() : inheritedStorage(context, cluster);
}

function balancersOf({ machine }: MachineContext, cluster: StoredCluster | undefined): BalancerStatus[] {
  const { apiServerElb = {}, secondaryAPIServerELB = {} } = cluster?.status.networkStatus ?? {};
  return machine?.controlPlane && cluster?.managed
    ? [apiServerElb, secondaryAPIServerELB].filter(({ name }) => name)
    : [];
}

export async function connect(context: MachineContext<Launch>): Promise<MachineDriver<AWSMachineSpec, Launch>> {
  const { host, identity, object, providerID, recorded, machine } = context;
  const cluster = storedCluster(context.infraCluster);
  const known = providerID === undefined ? undefined : parseProviderID(providerID);
  const aws = await connectTo(context, {
    namespace: object.metadata.namespace,
    region: recorded?.region ?? known?.region ?? cluster?.spec.region,
    identityRef: (cluster?.spec ?? recorded)?.identityRef,
  });
  const balancers = balancersOf(context, cluster);
  const storages = storagesOf(context, cluster);

  const leaving =
    balancers.length > 0
      ? await isLeaving(context.objects, { namespace: object.metadata.namespace, name: machine!.name })
      : undefined;

  const mayHaveHost = Boolean(
    (object.spec as Partial<AWSMachineSpec> | undefined)?.dynamicHostAllocation ?? recorded?.host,
  );

  async function describe(instance: Instance): Promise<ObservedInstance> {
    const domain = instance.VpcId && !isDeleting(object) ? await dhcpDomainOf(aws, instance.VpcId) : undefined;
    const observed = { ...instanceOf(instance), addresses: addressesOf(instance, domain), leaving };
    // A provider ID is never recomputed: an older manager may have spelt it otherwise.
    return providerID && observed.id === known?.instanceID ? { ...observed, providerID } : observed;
  }

  async function deleteStoredData(): Promise<void> {
    const bestEffort = cluster?.spec.s3Bucket?.bestEffortDeleteObjects;
    for (const stash of storages) await deleteBootstrapData(aws, stash, identity, { bestEffort });
  }

  const settings = settingsFrom(host.env);
  return {
    ...settings,
    account: aws.account,
    idempotent: true,
    batches: batchLauncher(aws, context, settings),

    async observe() {
      const searches = await Promise.all([aws.instancesTagged(identity), instancesInSlots(aws, context.slots)]);
      const tagged = [...new Map(searches.flat().map((instance) => [instance.InstanceId, instance])).values()];
      const unrecorded = tagged.length === 0 && (await unrecordedInstance(aws, context, cluster));
      if (unrecorded) return [{ ...(await describe(unrecorded)), identity }];
      // An adopted or batched instance has no ownership tag at first, and anyone may have removed one.
      const isUntagged = known && !tagged.some(({ InstanceId }) => InstanceId === known.instanceID);
      const untagged = isUntagged ? await aws.instancesWithID(known.instanceID) : [];
      return Promise.all([...tagged, ...untagged].map(describe));
    },

    async resolve(spec, bootstrap) {
      if (!cluster) throw invalid("An AWSMachine needs an AWSCluster as its cluster's infrastructure");
      return resolveLaunch({ aws, context, spec, cluster }, bootstrap);
    },

    // A driver with `prepare` costs each launch a write.
    ...(mayHaveHost && { prepare: async (launch: Launch) => void (await ensureHost(aws, identity, launch)) }),

    async create(launch, bootstrap) {
      const placed = await onItsHost(aws, identity, launch);
      const request = requestFor(await signed(aws, placed), identity, bootstrap);
      if (launch.stash) await storeBootstrapData(aws, launch.stash, bootstrap.value, identity, launch.tags);
      const { Instances: [instance] = [] } = await aws.ec2("RunInstances", request);
      // A refusal, so that the engine neither records a provider ID nor searches for the instance.
      if (host.intercept) throw invalid("A dry run launches no instance");
      if (!instance) throw new Error("RunInstances names no instance");
      return instanceOf(instance);
    },

    async ensure(observed, spec) {
      const instance = await withOwnTags(aws, context, observed as ObservedInstance);
      for (const balancer of balancers) {
        if (instance.state === "running" && !leaving) await register(aws, balancer, [instance.id]);
        else await deregister(aws, balancer, instance.id);
      }
      const delivered = machine?.joined && storages.length > 0;
      if (delivered) await deleteStoredData();
      if (spec && cluster && machine && context.cluster) await updateInPlace({ aws, context, spec, cluster }, instance);
      else await ensureOwnershipTags(aws, context, instance);
      return delivered ? { annotations: { [BOOTSTRAP_REMOVED]: identity } } : undefined;
    },

    async delete(id) {
      const { instanceID } = parseProviderID(id);
      for (const balancer of balancers) await deregister(aws, balancer, instanceID);
      await aws.terminate(instanceID);
    },

    async consoleLog(id) {
      const { Output } = await aws.ec2("GetConsoleOutput", { InstanceId: parseProviderID(id).instanceID });
      return Output && Buffer.from(Output, "base64").toString();
    },

    async cleanUp() {
      await deleteStoredData();
      return mayHaveHost ? releaseHosts(aws, context) : undefined;
    },
  };
}
