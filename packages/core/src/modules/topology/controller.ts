// Writes the objects that a Cluster's class gives it.

import { conditionOf, no, yes } from "../../api/conditions.ts";
import { messageOf } from "../../api/errors.ts";
import { classOf, Cluster } from "../../api/kinds/cluster.ts";
import { hasAnnotation, isDeleting, keyOf, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { awaitChildren, claimedAs, type RestoreWait } from "../../controllers/shared/restore.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { statusWith } from "../../reconciler/status.ts";
import { type Result, waiting, type WaitingResult } from "../../reconciler/waiting.ts";
import { ExpiringCache } from "../../runtime/expiring-cache.ts";
import { done } from "../../runtime/work-queue.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import { applyDerived } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { deleteSurplusPools, deleteUnused } from "./cleanup.ts";
import type { Expansion } from "./expand.ts";
import { loadExpansion } from "./module.ts";
import { HELD_BY_USER, RECONCILED, TopologyAnnotation } from "./names.ts";
import { isBehind, isRolledOut } from "./settled.ts";
import { limitOf, progressOf, progressPatch, schedule } from "./waves.ts";

type Context = ControllerContext<Cluster, RestoreWait>;

/** Waiting clusters share one list from the store for this long, and ask again after the next. */
const SCHEDULE_MAX_AGE_MS = 2_000;
const WAVE_POLL_MS = 5_000;
const REFUSED_RETRY_MS = 30_000;

const isCluster = (object: { apiVersion: string; kind: string }) => sameKind(typeOf(object), Cluster);

/** With `heldBy`, only replicas are written. Returns the stored objects, and whether any but the Cluster changed. */
async function write(ctx: Context, { objects }: Expansion, heldBy?: string) {
  // A pause or a deletion that the watch has not brought yet must not be followed by a new object.
  if (!heldBy && objects.some((one) => !one.present && !one.heldBy)) await ctx.assertCurrent();
  const stored: KubeObject[] = [];
  const changed: string[] = [];
  for (const derived of objects) {
    const object = await applyDerived(
      ctx,
      isCluster(derived.object) ? derived : { ...derived, heldBy: heldBy ?? derived.heldBy },
    );
    if (!object || isCluster(object)) continue;
    stored.push(object);
    const hasController = "observedGeneration" in ((object as { status?: object }).status ?? {});
    if (hasController ? isBehind(object) : !derived.present && "replicas" in (derived.object.spec as object))
      changed.push(titleOf(object));
  }
  return { stored, changed };
}

export function topologyController(registry: KindRegistry, { clock }: ProviderEnvironment) {
  const schedules = new ExpiringCache<ReturnType<typeof schedule>>(clock);

  /** Why the cluster may not begin to replace Machines for its class's revision. */
  async function waveHold(
    cluster: Cluster,
    ctx: Context,
    { class: { object, revision } }: Expansion,
  ): Promise<WaitingResult | undefined> {
    const behind = `It keeps its Machines and templates in spite of a change to ${titleOf(object)}, since`;
    if (hasAnnotation(object, TopologyAnnotation.rolloutPaused))
      return waiting(
        HELD_BY_USER.paused,
        `${behind} that rollout is paused: "ironherd rollout resume clusterclass/${object.metadata.name}" resumes it`,
      );
    const [limit, key] = [limitOf(object), keyOf(object.metadata)];
    if (limit === undefined) return undefined;
    const load = async () => {
      const all = await ctx.objects.fetchAll(Cluster, {}).catch(ignoring("Forbidden"));
      if (!all) return () => "waves need the right to list Clusters in all namespaces, and this manager lacks it";
      return schedule(
        all.filter((one) => one.spec.topology && keyOf(classOf(one) ?? one.metadata) === key),
        revision,
        limit,
      );
    };
    const reason = (await schedules.get(`${key} ${revision} ${limit}`, load, { maxAgeMs: SCHEDULE_MAX_AGE_MS }))(
      cluster,
    );
    return reason ? waiting("WaitingForWave", `${behind} ${reason}`, WAVE_POLL_MS) : undefined;
  }

  async function apply(cluster: Cluster, ctx: Context, expansion: Expansion): Promise<Result> {
    const { revision } = expansion.class;
    const progress = progressOf(cluster);
    const begins = progress.revision !== revision && expansion.objects.some(({ replaces }) => replaces);
    // A cluster that is rolling already takes a further change at once, so that undoing a bad one reaches it.
    const hold = begins && !progress.rolling ? await waveHold(cluster, ctx, expansion) : undefined;
    // The place in the wave is recorded before the first change, so that no other manager gives it away.
    const rolling = progress.rolling || begins;
    if (!hold && rolling) await ctx.objects.patch(Cluster, cluster, progressPatch({ revision, rolling }));
    const { stored, changed } = await write(ctx, expansion, hold?.message);
    await deleteSurplusPools(ctx, expansion);
    if (hold) return hold;

    const [pending, deferred] = [false, true].map((byUser) =>
      expansion.holds.find((one) => (one.deferred ?? false) === byUser),
    );
    const isWritten = !pending && changed.length === 0;
    const goesOn = rolling && !(isWritten && (await isRolledOut(ctx.read, cluster, stored, registry)));
    await ctx.objects.patch(Cluster, ctx.objects.lastWritten(cluster), progressPatch({ revision, rolling: goesOn }));
    if (pending) return waiting("Waiting", pending.message);
    if (!isWritten) return waiting("Updating", `Waiting for the controller of ${someOf(changed)}`);
    if (deferred) return waiting(HELD_BY_USER.deferred, deferred.message);
    await deleteUnused(ctx, cluster, expansion);
    return done;
  }

  async function reconcile(claimed: Cluster, ctx: Context): Promise<Result> {
    if (!claimed.spec.topology) return done;
    const expansion = await (await loadExpansion()).expandTopology(claimed, ctx.read, registry);
    const absent = expansion.objects.filter(({ present }) => !present).map(({ object }) => titleOf(object));
    const arrivals = { count: absent.length, missing: absent[0] && `waits for ${someOf(absent)}` };
    const { owner: cluster, waitingFor } = await awaitChildren(ctx, Cluster, claimed, arrivals);
    if (waitingFor) return waiting("Restoring", waitingFor);
    return apply(cluster, ctx, expansion).catch((error: unknown) => {
      if (!isStoreError(error, "Invalid", "Forbidden")) throw error;
      return waiting("ReconcileFailed", messageOf(error), REFUSED_RETRY_MS);
    });
  }

  return defineController<Cluster, RestoreWait>({
    name: "topology",
    for: Cluster,
    pause: "skip",
    restMs: 100,
    state: () => ({}),
    claim: (cluster) => cluster.spec.topology && { metadata: { annotations: claimedAs(cluster) } },
    reconcile,
    async status(cluster, ctx, blocked) {
      const before = conditionOf(cluster, RECONCILED);
      if (isDeleting(cluster) || (!cluster.spec.topology && !before)) return undefined;
      if (blocked?.reason === "ReconcileFailed" && before?.message !== blocked.message)
        await ctx.event({ type: "Warning", reason: blocked.reason, message: blocked.message });
      const verdict = blocked ? no(blocked.reason, blocked.message) : yes("ReconcileSucceeded");
      return statusWith(ctx, cluster, { [RECONCILED]: cluster.spec.topology && verdict });
    },
  });
}
