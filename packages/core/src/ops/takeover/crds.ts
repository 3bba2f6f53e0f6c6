// Makes upstream's CRDs work without their conversion webhooks, and puts them back.

import { type Fields, mergePatchBetween, valueAt } from "../../api/json.ts";
import { CustomResourceDefinition } from "../../api/kinds/builtin.ts";
import { isIronherds } from "../../api/meta.ts";
import type { Manifest, ResourceType } from "../../api/object.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, pinnedTo } from "../../store/store.ts";
import type { Job } from "./job.ts";

type Definition = Manifest | CustomResourceDefinition;

export const specOf = (crd: Definition) => crd.spec as CustomResourceDefinition["spec"];

/** The kind in the version in which it is stored. */
export function storedTypeOf(crd: Definition): ResourceType {
  const { group, names, scope, versions } = specOf(crd);
  const { name: version, subresources } = versions.find(({ storage }) => storage)!;
  const traits = { namespaced: scope === "Namespaced", hasStatus: subresources?.status !== undefined };
  return { group, version, kind: names.kind, plural: names.plural, ...traits };
}

export const hasWebhook = (crd: Definition) => valueAt(crd, ["spec", "conversion", "strategy"]) === "Webhook";

const read = ({ store, signal }: Job, name: string) => store.get(CustomResourceDefinition, { name }, { signal });

const hasEarlierObjects = (crd: CustomResourceDefinition) =>
  (valueAt(crd, ["status", "storedVersions"]) as string[]).some((name) => name !== storedTypeOf(crd).version);

/** Rewrites the objects that may be stored in an earlier version. The Go webhook must still be there to convert them. */
export async function migrateStorage(job: Job, name: string): Promise<void> {
  const { store, signal } = job;
  const crd = await read(job, name);
  if (!crd || !hasEarlierObjects(crd)) return;
  const type = storedTypeOf(crd);
  job.onProgress?.(`Storing all ${type.plural} as ${type.version}`);
  const { items } = await listAll(store, type, { signal });
  // The API server encodes an object anew on any write, even an empty one.
  await inParallel(items, ({ metadata }) => store.patch(type, metadata, {}, { signal }).catch(ignoring("NotFound")));
  const migrated = pinnedTo(crd, { status: { storedVersions: [type.version] } });
  await store.patch(CustomResourceDefinition, { name }, migrated, { subresource: "status", signal });
}

/** Serves only the stored version. The API server would otherwise keep calling a webhook that has no Pod. */
export async function dropConversion(job: Job, name: string): Promise<void> {
  const crd = await read(job, name);
  if (!crd || isIronherds(crd) || !hasWebhook(crd)) return;
  if (hasEarlierObjects(crd)) throw new Error(`the CRD ${name} may have objects that only its webhook can convert`);
  const versions = crd.spec.versions.map((version) => ({ ...version, served: version.storage }));
  const patch = pinnedTo(crd, { spec: { versions, conversion: { strategy: "None", webhook: null } } });
  await job.store.patch(CustomResourceDefinition, { name }, patch, { signal: job.signal });
}

const declaredOf = ({ metadata: { labels, annotations }, spec }: Definition) => ({
  metadata: { labels, annotations },
  spec,
});

/** Leaves a CRD alone unless the takeover changed it, since its provider may have been upgraded meanwhile. */
export async function restoreCrd(job: Job, saved: Manifest): Promise<void> {
  const crd = await read(job, saved.metadata.name);
  if (!crd || !(isIronherds(crd) || (hasWebhook(saved) && !hasWebhook(crd)))) return;
  const patch = mergePatchBetween(declaredOf(crd), declaredOf(saved)) as Fields;
  await job.store.patch(CustomResourceDefinition, crd.metadata, patch, { signal: job.signal });
}
