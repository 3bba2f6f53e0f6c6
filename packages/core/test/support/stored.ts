import { readFileSync } from "node:fs";
import { ConfigMap, Namespace, Secret } from "@ironherd/core";

/** A fixture has one JSON value on each line. */
export const linesOf = (file: URL, edit = (text) => text) =>
  edit(readFileSync(file, "utf8"))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Puts objects into a store as they were in another, but for their UIDs. Owners must come first. */
export async function plant({ store, registry }, objects) {
  const uids = new Map();
  for (const { metadata, status, ...content } of objects) {
    const type = [ConfigMap, Namespace, Secret, ...registry.kinds].find(({ kind }) => kind === content.kind);
    const { uid, resourceVersion: _version, generation: _generation, ownerReferences, ...kept } = metadata;
    const owners = ownerReferences?.map((owner) => ({ ...owner, uid: uids.get(owner.uid) }));
    const created = await store.create(type, { ...content, metadata: { ...kept, ownerReferences: owners } });
    uids.set(uid, created.metadata.uid);
    if (status) await store.patch(type, created.metadata, { status }, { subresource: "status" });
  }
}
