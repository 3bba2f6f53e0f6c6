// Detects running Go controllers. They ignore Ironherd's Lease, so Ironherd must stop while they hold theirs.

import { Lease } from "../api/kinds/builtin.ts";
import { keyOf } from "../api/meta.ts";
import type { Clock } from "../runtime/clock.ts";
import { follow } from "../runtime/follow.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { CORE_COUNTERPART, type Counterpart } from "../sdk/upstream.ts";
import { ignoring } from "../store/errors.ts";
import type { Store } from "../store/store.ts";

interface DetectionOptions {
  store: Store;
  registry: KindRegistry;
  clock: Clock;
}

function refusal(registry: KindRegistry, counterpart: Counterpart, lease: Lease): Error {
  const ours = registry.providers.find(({ replaces }) => replaces?.includes(counterpart));
  const otherwise = ours ? `, or leave its kinds to it with --without-provider ${ours.name}` : "";
  const holder = `the Go controller of ${counterpart.name} holds the Lease ${keyOf(lease.metadata)}`;
  const remedy = `stop it and wait for the Lease to expire${otherwise}`;
  return new Error(`${holder}, and would act on the same objects: ${remedy}`);
}

/** Checks the renewal time too, because Go managers stay named as a Lease's holder after they stop. */
const isFresh = ({ spec }: Lease, now: number) =>
  Boolean(spec?.holderIdentity) && Date.parse(spec?.renewTime ?? "") + (spec?.leaseDurationSeconds ?? 15) * 1_000 > now;

export async function assertNoGoController({ store, registry, clock }: DetectionOptions, signal: AbortSignal) {
  if (store.home === "embedded") return;
  const checks = [CORE_COUNTERPART, ...registry.counterparts].map(async (counterpart) => {
    const page = await store
      .list(Lease, { name: counterpart.lease, signal })
      .catch(ignoring("Forbidden", "Unavailable"));
    const held = page?.items.find((lease) => isFresh(lease, clock.now()));
    if (held) throw refusal(registry, counterpart, held);
  });
  await Promise.all(checks);
}

/** Reports any Go controller that renews its Lease, whatever its clock says, until the signal is aborted. */
export function watchForGoControllers(options: DetectionOptions, signal: AbortSignal, onFound: (why: Error) => void) {
  const { store, registry, clock } = options;
  const watch = async (counterpart: Counterpart) => {
    for await (const event of follow({ store, clock, type: Lease, scope: { name: counterpart.lease } }, signal)) {
      const listed = event.type === "replaced" ? event.items.find((lease) => isFresh(lease, clock.now())) : undefined;
      const held = event.type === "applied" && event.object.spec?.holderIdentity ? event.object : listed;
      if (held) onFound(refusal(registry, counterpart, held));
    }
  };
  if (store.home === "kubernetes")
    for (const counterpart of [CORE_COUNTERPART, ...registry.counterparts]) void watch(counterpart);
}
