// Keeps an address pool's status, and the pool itself while any of its addresses is in use.

import { IPAddress } from "../../api/kinds/ip-address.ts";
import type { KubeObject } from "../../api/object.ts";
import { refusalOf } from "../../api/validate.ts";
import { count } from "../../api/words.ts";
import type { StatusOf } from "../../reconciler/context.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { claimIdentity } from "../../reconciler/identity.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { Index } from "../../runtime/indexer.ts";
import { done, wait } from "../../runtime/work-queue.ts";
import type { AddressSource } from "../../sdk/addresses.ts";
import { standsBack } from "./claim-controller.ts";
import { belongsToPool, readLedger } from "./ledger.ts";

/** No index spans namespaces, so the addresses of a cluster-scoped pool are listed this often. */
const GLOBAL_POLL_MS = 60_000;

const byPool: Index<IPAddress> = ({ spec }) => [spec?.poolRef?.name];

export function addressPoolController<Pool extends KubeObject>(source: AddressSource<Pool>) {
  const { kind } = source;
  return defineController<Pool>({
    name: kind.kind.toLowerCase(),
    for: kind,
    takesSpares: true,
    restMs: 100,
    pause: "skip",
    finalizer: source.finalizer,
    claim: (pool) => source.cleanUp && claimIdentity(pool),

    async reconcile(pool, ctx) {
      const { objects } = ctx;
      if (refusalOf(kind, pool) || (await standsBack(source, ctx))) return done;
      const all = kind.namespaced
        ? await objects.select(IPAddress, byPool, pool.metadata)
        : await objects.fetchAll(IPAddress, {});
      const used = all.filter(belongsToPool(pool)).map(({ spec }) => spec.address);
      await ctx.setStatus((await source.status(pool, used.toSorted(), ctx)) as StatusOf<Pool>);
      return kind.namespaced ? done : wait(GLOBAL_POLL_MS);
    },

    async finalize(pool, ctx) {
      if (kind.namespaced) await ctx.objects.select(IPAddress, byPool, pool.metadata);
      const { size } = (await readLedger(ctx, source, pool)).holders;
      if (size > 0) return waiting("Deleting", `${count(size, "claim")} still use it`, GLOBAL_POLL_MS / 4);
      await source.cleanUp?.(pool, ctx);
      return done;
    },
  });
}
