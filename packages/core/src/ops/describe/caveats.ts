// What a reader of statuses must know besides them: what is paused, and whether any manager keeps them current.

import { changedAt, type HasConditions } from "../../api/conditions.ts";
import { formatDuration } from "../../api/duration.ts";
import { Lease } from "../../api/kinds/builtin.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { Annotation, annotationOf, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { heldLeases, MANAGER_LEASE } from "../../runtime/shards.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { CORE_COUNTERPART } from "../../sdk/upstream.ts";
import { ignoring } from "../../store/errors.ts";
import type { Store } from "../../store/store.ts";
import { readHold, readStore } from "../read.ts";
import type { ClusterSnapshot } from "./snapshot.ts";

type Place = { store: Store; registry: KindRegistry };

/** Clocks differ, and a standby takes a while to lead. */
const LEASE_SLACK_MS = 60_000;

/** Undefined where the user may not find out. */
export async function isManagerRunning(
  store: Store,
  namespace: string | undefined,
  now: number,
): Promise<boolean | undefined> {
  if (store.tryLock) {
    const lock = store.tryLock(MANAGER_LEASE.name);
    lock?.release();
    return !lock;
  }
  const leases = await Promise.all([
    heldLeases(store, { namespace }, {}),
    store.list(Lease, { name: CORE_COUNTERPART.lease }),
  ]).catch(ignoring("Forbidden"));
  const isLive = ({ spec }: Lease) =>
    Boolean(spec?.holderIdentity) &&
    Date.parse(spec?.renewTime ?? "") + (spec?.leaseDurationSeconds ?? 0) * 1_000 + LEASE_SLACK_MS > now;
  return leases && [...leases[0], ...leases[1].items].some(isLive);
}

const signature = (object: KubeObject) => {
  const by = annotationOf(object, Annotation.pausedBy);
  return by ? ` Paused by ${by}.` : "";
};

async function pausesOf({ store, registry }: Place, objects: readonly KubeObject[], now: number): Promise<string[]> {
  const read = readStore(store, registry);
  const pauses = objects
    .filter((object) => registry.kind(typeOf(object)))
    .map(async (object) => {
      const ref = registry.clusterOf(object)?.ref;
      const cluster = ref && (await read.get(Cluster, ref).catch(ignoring("Forbidden")));
      // A cluster's pause is reported once, and not for each of its objects.
      for (const subject of cluster ? [cluster, object] : [object]) {
        const hold = await readHold(read, registry, subject, ref).catch(ignoring("Forbidden"));
        if (hold)
          return [
            `${hold.message.replace(/^It /, `${subject.kind} ${subject.metadata.name} `)}.${hold.reason === "Paused" ? signature(subject) : ""}`,
          ];
      }
      const isHeld = registry.hooksOf(typeOf(object)).rollout?.isPaused(object, now);
      return isHeld
        ? [
            `The rollout of ${object.kind} ${object.metadata.name} is paused: "rollout resume" ends that.${signature(object)}`,
          ]
        : [];
    });
  return [...new Set((await Promise.all(pauses)).flat())];
}

/** Sentences to print beside the statuses of these objects. */
export async function caveatsOf(place: Place, objects: readonly KubeObject[], now = Date.now()): Promise<string[]> {
  const changes = objects
    .flatMap((object) => (object as HasConditions).status?.conditions ?? [])
    .flatMap((one) => changedAt(one) ?? []);
  const namespaces = new Set(objects.map(({ metadata }) => metadata.namespace));
  const isReconciled = objects.some((object) => place.registry.kind(typeOf(object))?.hasStatus);
  const isStale =
    isReconciled &&
    (await isManagerRunning(place.store, namespaces.size === 1 ? [...namespaces][0] : undefined, now)) === false;
  const age =
    changes.length > 0
      ? `It last changed ${formatDuration(now - changes.reduce((a, b) => Math.max(a, b)))} ago`
      : "None has been written yet";
  return [
    ...(await pausesOf(place, objects, now)),
    ...(isStale ? [`No manager is running, so the status may be out of date. ${age}.`] : []),
  ];
}

/** The objects of a cluster that can be paused. */
export const pausableIn = ({
  cluster,
  sources,
  infra,
  controlPlane,
  deployments,
  machines,
  machinePools = [],
}: ClusterSnapshot): KubeObject[] =>
  [
    sources?.cluster.object,
    cluster,
    infra,
    controlPlane,
    ...(sources?.pools ?? []).map(({ object }) => object),
    ...deployments,
    ...machinePools.map(({ pool }) => pool),
    ...machines,
  ].filter((one) => one !== undefined);
