// Gives an address to each IPAddressClaim that names a pool of one kind.

import { no, yes } from "../../api/conditions.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { IPAddress, IPAddressClaim } from "../../api/kinds/ip-address.ts";
import {
  Annotation,
  annotationOf,
  beside,
  controlledBy,
  controllerOf,
  IPAM_API,
  isDeleting,
  keyOf,
  Label,
  sameKind,
  titleOf,
} from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import { awaitsRestoredParts } from "../../controllers/shared/restore.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { holdOf } from "../../reconciler/pause.ts";
import { kindOf } from "../../reconciler/read.ts";
import { conditionsOf } from "../../reconciler/status.ts";
import { asWaiting, type Result, waiting, WaitingError } from "../../reconciler/waiting.ts";
import { Client } from "../../runtime/client.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done, wait } from "../../runtime/work-queue.ts";
import type { AddressSource } from "../../sdk/addresses.ts";
import { isProviderError } from "../../sdk/errors.ts";
import { isGoControllerRunning } from "../../sdk/upstream.ts";
import { readLedger } from "./ledger.ts";

/** Other projects' controllers put the same finalizer on the claims of their own pools. */
const RELEASE = `${IPAM_API}/ReleaseAddress`;
const RECHECK_MS = 15_000;

export const standsBack = async ({ lease }: Pick<AddressSource, "lease">, ctx: ReconcileContext) =>
  lease !== undefined && isGoControllerRunning(ctx, lease);

export function addressClaimController<Pool extends KubeObject>(source: AddressSource<Pool>) {
  const { kind } = source;
  const isOurs = ({ spec }: IPAddressClaim) => spec?.poolRef !== undefined && sameKind(kindOf(spec.poolRef), kind);
  const poolRefOf = (claim: IPAddressClaim) =>
    kind.namespaced ? beside(claim, claim.spec.poolRef.name) : { name: claim.spec.poolRef.name };

  /** Undefined also for an IPAddress that an earlier claim of this name has left, which is deleted. */
  async function addressOf({ objects }: ReconcileContext, claim: IPAddressClaim): Promise<IPAddress | undefined> {
    const address = await objects.fetch(
      IPAddress,
      beside(claim, claim.status?.addressRef?.name || claim.metadata.name),
    );
    const pinned = annotationOf(claim, Annotation.address);
    if (
      !address ||
      (pinned
        ? pinned === address.spec.address
        : (controllerOf(address)?.uid ?? claim.metadata.uid) === claim.metadata.uid)
    )
      return address;
    await remove(objects, address);
    return undefined;
  }

  const remove = async (objects: Client, address: IPAddress) => {
    const released = await objects.release(IPAddress, address, source.addressFinalizer);
    await objects.delete(IPAddress, released);
  };

  async function allocate(ctx: ReconcileContext, claim: IPAddressClaim, pool: Pool): Promise<string> {
    const refusal = isDeleting(pool) ? `${titleOf(pool)} is being deleted` : refusalOf(kind, pool);
    if (refusal) throw new WaitingError(refusal, "PoolNotReady");
    const ledger = await readLedger(ctx, source, pool);
    const begun = ledger.holders.get(keyOf(claim.metadata));
    if (begun) return begun;
    if (ledger.missing > 0 && awaitsRestoredParts(ctx, pool))
      throw new WaitingError(
        `${titleOf(pool)} was restored, and waits up to five minutes for ${count(ledger.missing, "claim")}`,
        "PoolNotReady",
      );
    const chosen = await source.choose(pool, ledger.taken, ctx);
    if (typeof chosen !== "string") throw new WaitingError(chosen.none, "PoolExhausted");
    await ledger.write(claim, chosen);
    return chosen;
  }

  async function bind(claim: IPAddressClaim, ctx: ReconcileContext): Promise<IPAddress> {
    const { objects } = ctx;
    const present = await addressOf(ctx, claim);
    const pin = (address: string) =>
      objects.patch(IPAddressClaim, claim, { metadata: { annotations: { [Annotation.address]: address } } });
    const ownerReferences = [controlledBy(claim)];
    if (present) {
      await pin(present.spec.address);
      return controllerOf(present) ? present : objects.patch(IPAddress, present, { metadata: { ownerReferences } });
    }

    const pool = await objects.fetch(kind, poolRefOf(claim));
    if (!pool) throw new WaitingError(`${kind.kind} ${claim.spec.poolRef.name} does not exist`, "PoolNotReady");
    const address = annotationOf(claim, Annotation.address) ?? (await allocate(ctx, claim, pool));
    await pin(address);
    const { namespace, name } = claim.metadata;
    const cluster = clusterNameOf(claim);
    return objects.create(IPAddress, {
      metadata: { namespace, name, labels: cluster ? { [Label.clusterName]: cluster } : undefined, ownerReferences },
      spec: { address, ...source.networkOf(pool), claimRef: { name }, poolRef: claim.spec.poolRef },
    });
  }

  async function reconcile(claim: IPAddressClaim, ctx: ControllerContext<IPAddressClaim>): Promise<Result> {
    if (!isOurs(claim)) return done;
    const known = await ctx.objects.get(IPAddress, beside(claim, claim.status?.addressRef?.name ?? ""));
    if (known && known.spec.address === annotationOf(claim, Annotation.address)) return done;
    if (await standsBack(source, ctx)) return wait(RECHECK_MS);
    const result = await bind(claim, ctx).catch((error: unknown) =>
      isProviderError(error) ? waiting("AllocationFailed", error.message) : asWaiting(error),
    );
    const isBound = "metadata" in result;
    const conditions = conditionsOf(ctx, claim, { Ready: isBound ? yes("Ready") : no(result.reason, result.message) });
    await ctx.setStatus({
      ...claim.status,
      addressRef: isBound ? { name: result.metadata.name } : undefined,
      conditions,
    });
    return isBound ? done : wait(RECHECK_MS);
  }

  return defineController<IPAddressClaim>({
    name: `${kind.kind.toLowerCase()}-claim`,
    for: IPAddressClaim,
    // Concurrent claims would all choose the same address, and all but one would have to choose again.
    concurrency: 1,
    takesSpares: true,
    pause: "skip",
    clusterName: (claim) => (isOurs(claim) ? clusterNameOf(claim) : undefined),
    async pausedBy(claim, { objects }) {
      const pool = isOurs(claim) ? await objects.get(kind, poolRefOf(claim)) : undefined;
      return pool && holdOf(pool, undefined);
    },
    finalizer: RELEASE,
    addFinalizer: isOurs,
    reconcile,

    async finalize(claim, ctx) {
      const { objects } = ctx;
      if (!isOurs(claim)) return waiting("Deleting", "Another controller has its pool");
      // Any other finalizer may be that of a machine which still has the address.
      if (claim.metadata.finalizers?.some((name) => name !== RELEASE))
        return reconcile(claim, ctx).then(() => waiting("Deleting", "It is in use"));
      if (await standsBack(source, ctx)) return wait(RECHECK_MS);
      const [pool, address] = [await objects.fetch(kind, poolRefOf(claim)), await addressOf(ctx, claim)];
      const ledger = pool && (await readLedger(ctx, source, pool));
      const held = ledger?.holders.get(keyOf(claim.metadata));
      if (pool && held) await source.release?.(pool, held, ctx);
      if (held) await ledger?.write(claim);
      if (address) await remove(objects, address);
      return done;
    },
  });
}
