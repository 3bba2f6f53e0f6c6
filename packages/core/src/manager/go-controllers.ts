// Detects running Go controllers. They ignore Ironherd's Lease, so Ironherd must stop while they hold theirs, and
// while a takeover is stopping or starting them.

import { ConfigMap, Lease } from "../api/kinds/builtin.ts";
import { keyOf } from "../api/meta.ts";
import { type Clock, systemClock } from "../runtime/clock.ts";
import { follow } from "../runtime/follow.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { CORE_COUNTERPART, type Counterpart, isFresh } from "../sdk/upstream.ts";
import { ignoring } from "../store/errors.ts";
import type { Store } from "../store/store.ts";

interface DetectionOptions {
  store: Store;
  registry: KindRegistry;
  clock?: Clock;
}

/** A takeover's record. Every version of it has its phase in `data.phase`. */
export const TAKEOVER_RECORD = { namespace: "kube-system", name: "ironherd-takeover" };

export const TAKEOVER_PHASES = ["preparing", "stopping", "installing", "complete", "undoing"] as const;
export type TakeoverPhase = (typeof TAKEOVER_PHASES)[number];

function takeoverRefusal(record: ConfigMap | undefined): Error | undefined {
  const phase = record?.data?.phase as TakeoverPhase | undefined;
  if (!record || phase === "complete") return undefined;
  const [what, flag] = phase === "undoing" ? ["being undone", " --undo"] : ["unfinished", ""];
  const remedy = `let "ironherd takeover${flag}" finish`;
  return new Error(`the takeover in the ConfigMap ${keyOf(TAKEOVER_RECORD)} is ${what}: ${remedy}`);
}

function refusal(registry: KindRegistry, counterpart: Counterpart, lease: Lease): Error {
  const ours = registry.providers.find(({ replaces }) => replaces?.includes(counterpart));
  const otherwise = ours ? `, or leave its kinds to it with --without-provider ${ours.name}` : "";
  const holder = `the Go controller of ${counterpart.name} holds the Lease ${keyOf(lease.metadata)}`;
  const remedy = `stop it and wait for the Lease to expire${otherwise}`;
  return new Error(`${holder}, and would act on the same objects: ${remedy}`);
}

const counterpartsOf = (registry: KindRegistry) => [CORE_COUNTERPART, ...registry.counterparts];

/** The Leases with these names that a Go manager holds, or has held until a moment ago. */
export async function heldGoLeases(
  { store, registry, clock = systemClock }: DetectionOptions,
  signal: AbortSignal | undefined,
  names = counterpartsOf(registry).map(({ lease }) => lease),
): Promise<Lease[]> {
  const pages = await Promise.all(names.map((name) => store.list(Lease, { name, signal })));
  return pages.flatMap(({ items }) => items).filter((lease) => isFresh(lease, clock.now()));
}

export async function assertNoGoController(options: DetectionOptions, signal: AbortSignal) {
  const { store, registry } = options;
  if (store.home === "embedded") return;
  const unreadable = ignoring("Forbidden", "Unavailable");
  // The record is read first, because undoing a takeover removes it only once the Go controllers hold their Leases.
  const unfinished = takeoverRefusal(await store.get(ConfigMap, TAKEOVER_RECORD, { signal }).catch(unreadable));
  if (unfinished) throw unfinished;
  const checks = counterpartsOf(registry).map(async (counterpart) => {
    const [held] = (await heldGoLeases(options, signal, [counterpart.lease]).catch(unreadable)) ?? [];
    if (held) throw refusal(registry, counterpart, held);
  });
  await Promise.all(checks);
}

/** Reports any Go controller that renews its Lease, whatever its clock says, until the signal is aborted. */
export function watchForGoControllers(options: DetectionOptions, signal: AbortSignal, onFound: (why: Error) => void) {
  const { store, registry, clock = systemClock } = options;
  const watchLease = async (counterpart: Counterpart) => {
    for await (const event of follow({ store, clock, type: Lease, scope: { name: counterpart.lease } }, signal)) {
      const listed = event.type === "replaced" ? event.items.find((lease) => isFresh(lease, clock.now())) : undefined;
      const held = event.type === "applied" && event.object.spec?.holderIdentity ? event.object : listed;
      if (held) onFound(refusal(registry, counterpart, held));
    }
  };
  const watchTakeover = async () => {
    for await (const event of follow({ store, clock, type: ConfigMap, scope: TAKEOVER_RECORD }, signal)) {
      const listed = event.type === "replaced" ? event.items[0] : undefined;
      const unfinished = takeoverRefusal(event.type === "applied" ? event.object : listed);
      if (unfinished) onFound(unfinished);
    }
  };
  if (store.home === "embedded") return;
  void watchTakeover();
  for (const counterpart of counterpartsOf(registry)) void watchLease(counterpart);
}
