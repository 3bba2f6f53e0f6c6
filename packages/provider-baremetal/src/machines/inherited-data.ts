// Frees the index and the addresses that the Go provider gave to a machine.

import {
  type GroupKind,
  IPAddressClaim,
  isStoreError,
  type KubeObject,
  type MachineContext,
  type ResourceType,
} from "@ironherd/core/provider";
import { Metal3DataTemplate } from "../api/data-template.ts";
import { Metal3Data, Metal3DataClaim } from "../api/data.ts";
import { IPClaim } from "../api/ip-pool.ts";

const finalizerOf = ({ kind, group }: GroupKind) => `${kind.toLowerCase()}.${group}`;

/** An installation of an earlier release may lack these kinds. */
const listed = <T extends KubeObject>({ objects, object }: MachineContext, type: ResourceType<T>) =>
  objects.fetchAll(type, { namespace: object.metadata.namespace }).catch((error: unknown) => {
    if (!isStoreError(error, "NotFound")) throw error;
    return [];
  });

/** Call it once the machine's host is free. Returns what it waits for. */
export async function releaseInheritedData(context: MachineContext): Promise<string | undefined> {
  const { objects, object } = context;
  const { name, namespace } = object.metadata;
  const remove = async <T extends KubeObject>(type: ResourceType<T>, one: T, finalizer: string) =>
    objects.delete(type, await objects.release(type, one, finalizer));

  for (const data of (await listed(context, Metal3Data)).filter(({ spec }) => spec?.claim?.name === name)) {
    for (const type of [IPClaim, IPAddressClaim] as ResourceType[]) {
      const isOwned = ({ metadata }: KubeObject) =>
        metadata.ownerReferences?.some((owner) => owner.kind === data.kind && owner.name === data.metadata.name);
      const claims = (await listed(context, type)).filter(isOwned);
      for (const claim of claims) await remove(type, claim, finalizerOf(Metal3Data));
      if (claims[0]) return `${type.kind} ${claims[0].metadata.name} to give its address back`;
    }
    const template = await objects.get(Metal3DataTemplate, { namespace, name: data.spec.template?.name ?? "" });
    const indexes = template?.status?.indexes?.filter((entry) => entry.name !== name);
    if (template && indexes) await objects.setStatus(Metal3DataTemplate, template, { ...template.status, indexes });
    await remove(Metal3Data, data, finalizerOf(Metal3Data));
  }
  const claim = await objects.fetch(Metal3DataClaim, object.metadata);
  if (claim) await remove(Metal3DataClaim, claim, finalizerOf(Metal3DataClaim));
  return undefined;
}
