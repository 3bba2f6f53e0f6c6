// Writes that no command of Ironherd's would make.

import type { Fields, KubeObject } from "@ironherd/core";
import type { Draft } from "./manifests.ts";
import { type Site, USER } from "./site.ts";
import type { World } from "./world.ts";

export const STRIPPABLE = ["annotations", "labels", "finalizers", "status"] as const;

const isMap = (value: unknown): value is Fields => typeof value === "object" && value !== null && !Array.isArray(value);

/** The merge patch after which `present` is exactly `wanted`. */
function overwriting(present: unknown, wanted: unknown): unknown {
  if (!isMap(present) || !isMap(wanted)) return wanted ?? null;
  return Object.fromEntries(
    Object.keys({ ...present, ...wanted }).map((key) => [key, overwriting(present[key], wanted[key])]),
  );
}

function writable({ metadata, spec, data }: Draft): Fields {
  const { labels, annotations, finalizers, ownerReferences } = metadata as KubeObject["metadata"];
  return { metadata: { labels, annotations, finalizers, ownerReferences }, spec, data };
}

/** An earlier write of the same step may have taken the object with it. */
async function patch(site: Site, object: KubeObject, change: Fields, subresource?: "status"): Promise<void> {
  const type = site.typeOf(object);
  if (!site.all(type).some(({ metadata }) => metadata.uid === object.metadata.uid)) return;
  await site.write(USER, (store) => store.patch(type, object.metadata, change, { subresource }));
}

/** All that the manifest does not hold goes, but the status. */
export function replace({ timeline }: World, site: Site, object: KubeObject, manifest: Draft): Promise<void> {
  timeline.note(USER, `replaces ${object.kind} ${object.metadata.name}`);
  return patch(site, object, overwriting(writable({ ...object }), writable(manifest)) as Fields);
}

export async function strip({ timeline }: World, site: Site, object: KubeObject, part: (typeof STRIPPABLE)[number]) {
  timeline.note(USER, `strips the ${part} of ${object.kind} ${object.metadata.name}`);
  if (part !== "status") await patch(site, object, { metadata: { [part]: null } });
  else if (site.typeOf(object).hasStatus) await patch(site, object, { status: null }, "status");
}
