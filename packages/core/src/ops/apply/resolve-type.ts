// Decides what an object of the input is: one of our kinds, a kind of another project, or a mistake.

import type { Problem } from "../../api/errors.ts";
import { pluralOf } from "../../api/kind.ts";
import { apiVersionOf, CLUSTER_API, sameKind, typeOf } from "../../api/meta.ts";
import type { Manifest, ResourceType } from "../../api/object.ts";
import { NOT_IMPLEMENTED } from "../../api/validate.ts";
import { didYouMean } from "../../api/words.ts";
import { PROVIDER_GROUPS, UNSUPPORTED_KINDS } from "../../sdk/foreign-kinds.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Store } from "../../store/store.ts";

/** The other kinds of Kubernetes' core group that a manifest may declare. */
const CORE_GROUP_KINDS = [
  "Endpoints",
  "LimitRange",
  "PersistentVolume",
  "PersistentVolumeClaim",
  "Pod",
  "PodTemplate",
  "ReplicationController",
  "ResourceQuota",
  "Service",
  "ServiceAccount",
];

const CLUSTER_SCOPED =
  /^(APIService|ClusterRole(Binding)?|CSIDriver|CustomResourceDefinition|PersistentVolume|(Ingress|Priority|Runtime|Storage)Class|\w+WebhookConfiguration|ValidatingAdmissionPolicy(Binding)?)$/;

/** Continues a sentence that begins with the kind. */
export function unknownKind(word: string, known: readonly string[]): string {
  const hint = didYouMean(word, known) || '; "ironherd providers" lists those there are';
  return `is not a kind that Ironherd or a loaded provider has${hint}`;
}

const atKind = (message: string): Problem => ({ path: ["kind"], message });
const atVersion = (message: string): Problem => ({ path: ["apiVersion"], message });

function versionProblem(type: ResourceType, wanted: string, registry: KindRegistry): Problem | undefined {
  const versions = [type.version, ...Object.keys(registry.kind(type)?.convertsFrom ?? {})];
  if (versions.includes(wanted)) return undefined;
  const readable = versions.map((version) => apiVersionOf({ ...type, version })).join(" or ");
  const isRetired = /^v1(alpha|beta)\d$/.test(wanted) && versions.every((one) => wanted < one);
  const remedy = `. ${wanted} is retired, and its fields may differ: see docs/reference.md for today's`;
  return atVersion(`must be ${readable}${isRetired ? remedy : ""}`);
}

/** Why a kind that the store does not serve cannot be another project's. */
function mistakeIn(manifest: Manifest, known: readonly ResourceType[], registry: KindRegistry): Problem | undefined {
  const { group, kind } = typeOf(manifest);
  const { whenMissing } = registry.hooksOf({ group, kind }).apply ?? {};
  if (whenMissing) return atKind(`${kind} ${whenMissing}`);
  const lacked = UNSUPPORTED_KINDS.find(({ kinds }) => kinds.includes(kind));
  if (lacked && PROVIDER_GROUPS.test(group)) return atKind(`${kind} ${NOT_IMPLEMENTED}. ${lacked.instead}`);
  const namesake = known.find((type) => type.kind === kind);
  if (namesake) return atVersion(`must be ${apiVersionOf(namesake)}`);

  if (group === "" && CORE_GROUP_KINDS.includes(kind)) return undefined;
  const names = [...known.map((type) => type.kind), ...(group === "" ? CORE_GROUP_KINDS : [])];
  const isMistake = group === "" || group === CLUSTER_API || didYouMean(kind, names) !== "";
  return isMistake ? atKind(`${kind} in ${manifest.apiVersion} ${unknownKind(kind, names)}`) : undefined;
}

/** The embedded store has no CRDs to ask, so the scope follows from the name. A move checks it against its target. */
function assumedType(manifest: Manifest): ResourceType {
  const { group, version, kind } = typeOf(manifest);
  const looksClusterWide = !manifest.metadata.namespace && /^(Cluster|Global)[A-Z]/.test(kind);
  const namespaced = !CLUSTER_SCOPED.test(kind) && !looksClusterWide;
  return { group, version, kind, plural: pluralOf(kind), namespaced, hasStatus: true };
}

export async function resolveType(
  manifest: Manifest,
  known: readonly ResourceType[],
  { store, registry }: { store: Store; registry: KindRegistry },
): Promise<ResourceType | Problem> {
  const { group, version, kind } = typeOf(manifest);
  const type = known.find((candidate) => sameKind(candidate, { group, kind }));
  if (type) return versionProblem(type, version, registry) ?? type;

  if (store.home === "kubernetes") {
    // A Cluster API kind that core lacks is refused even if it is served, because no controller would act on it.
    const served = group === CLUSTER_API ? undefined : await store.discover({ group, version, kind });
    const unserved = `${kind} in ${manifest.apiVersion} is not served by ${store.location}: install its CRD first`;
    return served ?? mistakeIn(manifest, known, registry) ?? atKind(unserved);
  }

  const kept = await store.discover({ group, kind });
  const otherVersion = kept && kept.version !== version;
  const unconverted = otherVersion ? atVersion(`must be ${apiVersionOf(kept)}, as the store has this kind`) : undefined;
  return mistakeIn(manifest, known, registry) ?? unconverted ?? kept ?? assumedType(manifest);
}
