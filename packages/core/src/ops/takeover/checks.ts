// The checks that are particular to a takeover: what stops working once the Go providers have stopped.

import { Secret } from "../../api/kinds/builtin.ts";
import { CLUSTER_API, keyOf, labelOf, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { GroupKind } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { type Installation, SYSTEM_NAMESPACE } from "../../manager/install/manifests.ts";
import type { Check } from "../../sdk/doctor.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Item } from "../move/item.ts";
import { specOf, storedTypeOf } from "./crds.ts";
import type { Job } from "./job.ts";
import { convertedCrds, stoppedCrds, type Survey } from "./survey.ts";

/** One failed check for each of these kinds that has objects. */
export function checkUnused(kinds: readonly GroupKind[], items: readonly Item[], problem: string): Check[] {
  return kinds.flatMap((kind) => {
    const names = items.filter(({ type }) => sameKind(type, kind)).map(({ object }) => keyOf(object.metadata));
    return names.length > 0 ? [{ subject: kind.kind, result: "failed", message: `${problem} ${someOf(names)}` }] : [];
  });
}

export function checkAbandonedKinds(found: Survey, items: readonly Item[], registry: KindRegistry): Check[] {
  const lacking = stoppedCrds(found)
    .map(storedTypeOf)
    .filter((type) => !registry.kind(type));
  // What a Go provider derives from a kind that Ironherd has is that provider's bookkeeping.
  const declared = items.filter(
    ({ object }) => !object.metadata.ownerReferences?.some((owner) => registry.providerOf(typeOf(owner))),
  );
  return checkUnused(lacking, declared, "Ironherd lacks this kind, so nothing would reconcile");
}

/** For a takeover after which no webhook converts the earlier API versions. */
export function checkEarlierVersions(found: Survey): Check[] {
  const versions = convertedCrds(found).flatMap((crd) => specOf(crd).versions);
  const dropped = [...new Set(versions.filter(({ served, storage }) => served && !storage).map(({ name }) => name))];
  if (dropped.length === 0) return [];
  const loss = `${dropped.join(" and ")} of the Go CRDs will no longer be served, unless you give --image and --take-over-crds`;
  const follows = (contract: string, { crds }: Survey["kept"][number]) =>
    crds.some((crd) => labelOf(crd, `${CLUSTER_API}/${contract}`));
  const readers = found.kept.filter((kept) => follows("v1beta1", kept) && !follows("v1beta2", kept));
  return [
    { subject: "API versions", result: "warning", message: `${loss}: check that no manifest or client needs that` },
    ...readers.map(({ provider }): Check => ({
      subject: `Go provider ${provider}`,
      result: "failed",
      message: `it follows the v1beta1 contract and probably reads that version, but ${loss}`,
    })),
  ];
}

/** The checks and the first pass use this process's credentials, which an installed manager does not inherit. */
export async function checkAmbientCredentials(job: Job, manager: Installation["manager"], items: readonly Item[]) {
  const { store, registry, signal } = job;
  const ref = { namespace: manager?.namespace ?? SYSTEM_NAMESPACE, name: "ironherd-environment" };
  if (!manager || (await store.get(Secret, ref, { signal }))) return [];
  return items.flatMap(({ type, object, hooks }): Check[] => {
    const what = hooks.role === "infraCluster" && registry.providerOf(type)?.move?.ambient?.(object);
    const message = `takes ${what} from its manager's environment, and the Secret ${keyOf(ref)} does not exist`;
    return what ? [{ subject: titleOf(object), result: "warning", message }] : [];
  });
}
