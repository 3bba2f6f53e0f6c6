// The objects of Cluster API and of its providers, and the work on them that must end before their controllers stop.

import { type ContractObject, isExternallyManaged, isProvisioned } from "../../api/contract.ts";
import { Machine } from "../../api/kinds/machine.ts";
import {
  beside,
  hasFinalizer,
  infrastructureFinalizer,
  isDeleting,
  qualifiedKey,
  sameKind,
  titleOf,
} from "../../api/meta.ts";
import { launchRecordOf } from "../../controllers/shared/launch-record.ts";
import { kindOf } from "../../reconciler/read.ts";
import { PROVIDER_GROUPS } from "../../sdk/foreign-kinds.ts";
import { idOf, type Item } from "../move/item.ts";
import { unfinished } from "../move/quiescence.ts";
import { Site } from "../move/site.ts";
import type { Job } from "./job.ts";

export const siteOf = ({ store, registry, signal }: Job) => new Site(store, { registry, signal });

export async function listObjects(job: Job): Promise<Item[]> {
  const { store, registry, signal } = job;
  const { types } = await store.catalog({ signal });
  const wanted = types.filter((type) => PROVIDER_GROUPS.test(type.group) || registry.kind(type));
  return (await Promise.all(wanted.map((type) => siteOf(job).list({ type: registry.kind(type) ?? type })))).flat();
}

/** A Go provider adds its finalizer before it calls the cloud, and Ironherd cannot find what has no recorded ID. */
function isUnrecordedLaunch({ hooks, object }: Item): boolean {
  const infra = object as ContractObject;
  if (!hasFinalizer(infra, infrastructureFinalizer(infra.kind)) || isDeleting(infra) || launchRecordOf(infra))
    return false;
  if (hooks.role === "infraCluster" || hooks.role === "infraPool")
    return !isExternallyManaged(infra) && !isProvisioned(infra);
  return hooks.role === "infraMachine" && !infra.spec?.providerID;
}

/** Ironherd creates a Machine before its parts, and no Go controller would add them. */
function lacksPart({ type, object }: Item, present: ReadonlySet<string>): boolean {
  if (!sameKind(type, Machine)) return false;
  const { providerID, infrastructureRef, bootstrap } = (object as unknown as Machine).spec;
  const parts = providerID || isDeleting(object) ? [] : [infrastructureRef, bootstrap.configRef];
  return parts.some((ref) => ref && !present.has(qualifiedKey(kindOf(ref), beside(object, ref.name))));
}

/** The work that only the controllers that began it can safely finish. */
export function inFlight(items: readonly Item[]): string[] {
  const present = new Set(items.map(idOf));
  const launches = items.filter((item) => isUnrecordedLaunch(item) || lacksPart(item, present));
  return [...unfinished(items), ...launches.map(({ object }) => `${titleOf(object)} is being launched`)];
}
