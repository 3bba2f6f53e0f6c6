// Finds the version in which a reference to another project's kind is served.

import { CustomResourceDefinition } from "../../api/kinds/builtin.ts";
import { CLUSTER_API, labelOf, qualifiedKind } from "../../api/meta.ts";
import type { GroupKind } from "../../api/object.ts";
import type { Clock } from "../../runtime/clock.ts";
import { ExpiringCache } from "../../runtime/expiring-cache.ts";
import type { Store } from "../../store/store.ts";

const MAX_AGE_MS = 15_000;

/** Only v1beta1 has versioned references, so that contract comes first. */
const CONTRACTS = ["v1beta1", "v1beta2"];

/** The suffix sorts `v1` after `v1beta1`. */
const byMaturity = (a: string, b: string) => `${a}z`.localeCompare(`${b}z`, "en", { numeric: true });

async function lookUp(store: Store, kind: GroupKind, signal: AbortSignal): Promise<string | undefined> {
  const type = await store.discover(kind, { signal });
  const crd = type && (await store.get(CustomResourceDefinition, { name: `${type.plural}.${type.group}` }, { signal }));
  const label = crd && CONTRACTS.map((contract) => labelOf(crd, `${CLUSTER_API}/${contract}`)).find(Boolean);
  return label?.split("_").toSorted(byMaturity).at(-1) ?? type?.version;
}

/** Undefined for a kind that is not installed. Answers are reused, since the API server converts at every write. */
export function contractVersions(store: Store, clock: Clock, signal: AbortSignal) {
  const known = new ExpiringCache<string | undefined>(clock);
  return (kind: GroupKind) =>
    known.get(qualifiedKind(kind), () => lookUp(store, kind, signal), { maxAgeMs: MAX_AGE_MS });
}
