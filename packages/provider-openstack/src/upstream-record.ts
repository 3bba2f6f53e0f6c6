// What the Go provider recorded: IDs in a status, and an OpenStackServer beside each machine and bastion.

import { type ContractObject, isStoreError, type KubeObject, type Client } from "@ironherd/core/provider";
import { OpenStackServer } from "./api/machine.ts";

const FINALIZER = "openstackserver.infrastructure.cluster.x-k8s.io";

interface Recorded {
  instanceID?: string;
  resources?: { ports?: { id: string }[] };
}

async function recordOf(objects: Client, { kind, metadata }: KubeObject, name: string) {
  const record = await objects
    .fetch(OpenStackServer, { namespace: metadata.namespace, name })
    .catch((error: unknown) => {
      if (!isStoreError(error, "NotFound")) throw error;
    });
  return record?.metadata.ownerReferences?.some((owner) => owner.kind === kind && owner.name === metadata.name)
    ? record
    : undefined;
}

export async function upstreamRecordOf(objects: Client, owner: ContractObject, name = owner.metadata.name) {
  const record = await recordOf(objects, owner, name);
  const statuses = [record?.status, owner.status] as (Recorded | undefined)[];
  return {
    recorded: record !== undefined,
    serverID: statuses.find((status) => status?.instanceID)?.instanceID,
    portIDs: statuses.flatMap((status) => status?.resources?.ports ?? []).map(({ id }) => id),
    /** Nobody else is left to take its finalizer off. */
    async discard() {
      if (!record) return;
      await objects.release(OpenStackServer, record, FINALIZER);
      const released = await recordOf(objects, owner, name);
      if (released) await objects.delete(OpenStackServer, released);
    },
  };
}

export const upstreamDescribes = (description: string | null | undefined) =>
  description?.startsWith("Created by cluster-api-provider-openstack") ?? false;
