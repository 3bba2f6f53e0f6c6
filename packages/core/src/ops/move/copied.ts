// An embedded store records its own path. A store that is opened at another path was moved or copied, and it is a
// copy if the original is still at the recorded path.

import { realpath, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf } from "../../api/errors.ts";
import { Namespace } from "../../api/kinds/builtin.ts";
import { Annotation, annotationOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { builtInRegistry } from "../../manager/registry.ts";
import { fileOf, openEmbeddedStore, openHome, type StoreAddress } from "../../store/open.ts";
import type { Store } from "../../store/store.ts";
import { annotating, holding, isArriving, withoutHold } from "./annotations.ts";
import { isCluster, needsOwnPause } from "./item.ts";
import { Site } from "./site.ts";
import { recordStandby, rootNamespaceOf } from "./standby.ts";

/** Its UID is the store's ID. */
const ANCHOR = { name: "default" };

async function isOriginal(earlier: string, file: string, anchor: KubeObject): Promise<boolean> {
  try {
    const [theirs, ours] = await Promise.all([stat(earlier), stat(file)]);
    // A bind mount gives one file two paths.
    if (theirs.dev === ours.dev && theirs.ino === ours.ino) return false;
    const other = await openEmbeddedStore(earlier);
    return (await other.get(Namespace, ANCHOR).finally(() => other.close()))?.metadata.uid === anchor.metadata.uid;
  } catch (error) {
    // An unreadable file may be the original.
    return !["ENOENT", "ENOTDIR"].includes(codeOf(error) ?? "");
  }
}

async function holdAll(store: Store, original: string): Promise<void> {
  const site = new Site(store, { registry: builtInRegistry() });
  const items = (await Promise.all((await store.catalog()).types.map((type) => site.list({ type })))).flat();
  const holder = { move: "copy", job: "copy", peer: dirname(original) };
  await recordStandby(site, items, holder);
  for (const found of items.filter((item) => isCluster(item) || needsOwnPause(item))) {
    const annotation = { ...holder, role: "restored", namespace: rootNamespaceOf(found) } as const;
    await site.amend(found, (item) => (isArriving(item) ? undefined : holding(withoutHold(item), annotation)));
  }
}

/** The new path is recorded last, so after a crash the next opening repeats these steps. */
async function recordLocation(store: Store, file: string): Promise<void> {
  const anchor = await store.get(Namespace, ANCHOR);
  const earlier = anchor && annotationOf(anchor, Annotation.storeFile);
  if (!anchor || earlier === file) return;
  if (earlier && (await isOriginal(earlier, file, anchor))) await holdAll(store, earlier);
  await store.patch(Namespace, ANCHOR, annotating({ [Annotation.storeFile]: file }));
}

/** Opens a store. If it is a copy of an embedded store, its clusters become standbys. */
export async function openStore(address: StoreAddress): Promise<Store> {
  const store = await openHome(address);
  try {
    if (address.home === "embedded") await recordLocation(store, await realpath(fileOf(address)));
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
