import { applyMergePatch, mergePatchBetween } from "../../src/api/json.ts";

/** Does what `kubectl replace` does: all that the manifest does not hold goes, but the status. */
export async function replace(store, type, manifest) {
  const ref = { namespace: "default", ...manifest.metadata };
  const written = ({ metadata: { labels, annotations, finalizers, ownerReferences }, spec }) =>
    applyMergePatch({}, { metadata: { labels, annotations, finalizers, ownerReferences }, spec });
  for (;;) {
    const present = await store.get(type, ref);
    const change = mergePatchBetween(written(present), written(manifest)) ?? {};
    const metadata = { ...change.metadata, resourceVersion: present.metadata.resourceVersion };
    try {
      return await store.patch(type, ref, { ...change, metadata });
    } catch (error) {
      if (error.reason !== "Conflict") throw error;
    }
  }
}

export const strip = (store, type, name, ...parts) =>
  store.patch(
    type,
    { namespace: "default", name },
    { metadata: Object.fromEntries(parts.map((part) => [part, null])) },
  );

export const stripStatus = (store, type, name) =>
  store.patch(type, { namespace: "default", name }, { status: null }, { subresource: "status" });
