// What an input does to its clusters' networks, balancers and firewalls.

import { type ContractObject, isExternallyManaged, isProvisioned } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { equal } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { beside, isDeleting, titleOf, typeOf } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { validateSpec } from "../../api/validate.ts";
import { type EngineOptions, environmentFor } from "../../manager/engine.ts";
import { identityOf, newIdentity } from "../../reconciler/identity.ts";
import { clusterFacts } from "../../reconciler/pause.ts";
import { kindOf } from "../../reconciler/read.ts";
import { recovered } from "../../reconciler/recovery.ts";
import { withTimeout } from "../../runtime/clock.ts";
import type { ClusterActuator, Creates } from "../../sdk/cluster.ts";
import type { CloudWrite } from "../../sdk/context.ts";
import type { InfrastructureChange, InfrastructureEdit } from "../../sdk/infrastructure.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import type { Prepared } from "../apply/prepare.ts";
import { observing } from "../describe/snapshot.ts";
import { readHold, readTargetCluster } from "../read.ts";
import { copyOf } from "../takeover/store-copy.ts";
import { storeWith } from "./overlay-store.ts";
import { Overlay } from "./overlay.ts";

export interface InfrastructurePlan extends ObjectRef {
  cluster: string;
  kind: string;
  /** Absent where the provider cannot say. */
  changes?: InfrastructureChange[];
  /** With `refresh`: the requests that the driver would send, given what the cloud holds now. */
  cloudWrites?: CloudWrite[];
  notes: string[];
}

export interface InfrastructureOptions extends Omit<EngineOptions, "clusters"> {
  /** Also ask the cloud, which needs its credentials. Nothing is written to it. */
  refresh?: boolean;
}

const REFRESH_TIMEOUT_MS = 120_000;
const UNRECORDED: Creates = { send: (key, create) => create(key), pending: () => false, undone() {} };

/** Runs the driver once with its writes intercepted. */
async function refreshed(
  options: InfrastructureOptions,
  prepared: Prepared,
  actuator: ClusterActuator,
  { object, cluster, after }: InfrastructureEdit<unknown>,
) {
  const cloudWrites: CloudWrite[] = [];
  const host = environmentFor(options, { intercept: (write) => void cloudWrites.push(write) });
  const store = copyOf(await storeWith(options, prepared), openEmbeddedStore(), () => {});
  const identity = identityOf(recovered(object)) ?? newIdentity(object);
  try {
    const { waitingFor } = await observing({ ...options, store }, ({ objects }) =>
      withTimeout(host.clock, REFRESH_TIMEOUT_MS, undefined, async (signal) => {
        const driver = await actuator.connect({
          host,
          log: host.log,
          signal,
          objects,
          cluster: clusterFacts(cluster),
          identity,
          object,
        });
        return driver.ensure(after, UNRECORDED);
      }),
    );
    return { cloudWrites, notes: waitingFor ? [`more requests may follow the wait for ${waitingFor}`] : [] };
  } catch (error) {
    if (cloudWrites.length === 0)
      throw new Error(`cannot refresh ${titleOf(object)}: ${messageOf(error)}`, { cause: error });
    return { cloudWrites, notes: [`more requests may follow. ${messageOf(error)}`] };
  } finally {
    await Promise.all([host.close(), store.close()]);
  }
}

async function planOne(
  cluster: Cluster,
  overlay: Overlay,
  prepared: Prepared,
  options: InfrastructureOptions,
): Promise<InfrastructurePlan[]> {
  const { registry, refresh } = options;
  const ref = cluster.spec.infrastructureRef;
  const object = ref && (await overlay.get<ContractObject>(kindOf(ref), beside(cluster, ref.name)));
  if (!object || isDeleting(object) || isExternallyManaged(object) || registry.hooksOf(typeOf(object)).providerView)
    return [];
  const stored = await overlay.stored.get<ContractObject>(typeOf(object), object.metadata);
  const isEdited = !stored || !equal(stored.spec, object.spec);
  if (!isEdited && !refresh) return [];

  const { namespace, name } = object.metadata;
  const subject = { cluster: cluster.metadata.name, kind: object.kind, namespace, name };
  const provider = registry.providerOf(typeOf(object));
  const actuator = provider?.cluster;
  const after = actuator && validateSpec(actuator.kind, object).value;
  if (!actuator || after === undefined) return [{ ...subject, changes: isEdited ? undefined : [], notes: [] }];

  const before = stored && isProvisioned(stored) ? validateSpec(actuator.kind, stored).value : undefined;
  const edit = { before, after, object, cluster, read: overlay };
  const changes = isEdited ? await actuator.plan?.(edit) : [];
  const asked = refresh && provider.interceptsWrites ? await refreshed(options, prepared, actuator, edit) : undefined;
  const hold = await readHold(overlay, registry, object, cluster.metadata);
  const notes = [
    ...(asked?.notes ?? (refresh ? ["its provider has no dry run, so the cloud was not asked"] : [])),
    ...(hold ? [`${hold.message}, so this happens only once the pause ends`] : []),
  ];
  return changes?.length === 0 && !refresh ? [] : [{ ...subject, changes, cloudWrites: asked?.cloudWrites, notes }];
}

export async function planInfrastructure(
  overlay: Overlay,
  prepared: Prepared,
  options: InfrastructureOptions,
): Promise<InfrastructurePlan[]> {
  const { registry } = options;
  const clusters = await Promise.all(prepared.clusters.map((ref) => readTargetCluster(overlay, registry, ref)));
  const plans = await Promise.all(
    clusters.filter((one) => one !== undefined).map((one) => planOne(one, overlay, prepared, options)),
  );
  return plans.flat();
}
