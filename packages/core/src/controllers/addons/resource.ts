// Applies one ConfigMap or Secret of a ClusterResourceSet to a workload cluster.

import { createHash } from "node:crypto";
import * as z from "zod";
import { memoized } from "../../api/collections.ts";
import { messageOf } from "../../api/errors.ts";
import { ConfigMap, CustomResourceDefinition, Namespace, Secret } from "../../api/kinds/builtin.ts";
import type { ResourceRecord } from "../../api/kinds/cluster-resource-set.ts";
import { Service } from "../../api/kinds/workload.ts";
import { Limit } from "../../api/limits.ts";
import { type Finding, formatFinding, parseSource, type Source } from "../../api/manifest/documents.ts";
import { compareText, titleOf, typeOf } from "../../api/meta.ts";
import type { ObjectRef } from "../../api/object.ts";
import { assertFewTokens } from "../../api/yaml.ts";
import type { Client } from "../../runtime/client.ts";
import { ignoring } from "../../store/errors.ts";
import type { Store } from "../../store/store.ts";

/** Required, or anyone who can write a ClusterResourceSet could send any Secret in the namespace to a cluster. */
const SECRET_TYPE = "addons.cluster.x-k8s.io/resource-set";

/** The hash and the manifests of one version of a ConfigMap or Secret. It is parsed once, however often delivery fails. */
export const resourceIn = memoized(({ kind, data = {} }: Secret | ConfigMap) => {
  const sources = Object.entries(data)
    .toSorted(([a], [b]) => compareText(a, b))
    .map(([name, text]) => ({ name, text: kind === Secret.kind ? Buffer.from(text, "base64").toString() : text }));
  // As Cluster API computes it, so that taking over its bindings applies nothing again.
  const hash = `sha256:${sources.reduce((sum, { text }) => sum.update(text), createHash("sha256")).digest("hex")}`;
  let parsed: Promise<Manifest[]> | undefined;
  return { hash, manifests: () => (parsed ??= Promise.resolve(sources).then(manifestsIn)) };
});

export async function readResource(objects: Client, kind: ResourceRecord["kind"], ref: ObjectRef) {
  const found: (Secret & ConfigMap) | undefined = await objects.get(kind === "Secret" ? Secret : ConfigMap, ref);
  if (!found) throw new Error("it does not exist");
  if (kind === "Secret" && found.type !== SECRET_TYPE) throw new Error(`its type must be ${SECRET_TYPE}`);
  if (found.binaryData) throw new Error("its manifests must be under data, not binaryData");
  return resourceIn(found);
}

const manifest = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string(), namespace: z.string().optional() }),
});
type Manifest = z.infer<typeof manifest>;

/** These kinds are applied first, because other objects depend on them. */
const isPrerequisite = ({ kind }: Manifest) => kind === Namespace.kind || kind === CustomResourceDefinition.kind;

function manifestsIn(sources: readonly Source[]): Manifest[] {
  assertFewTokens(sources.map(({ text }) => text).join("\n---\n"), Limit.tenantTokens);
  const findings: Finding[] = [];
  const manifests = sources
    .flatMap((source) => parseSource(source, findings))
    .flatMap(({ file, value, lineOf }) =>
      [value].flat().flatMap((item) => {
        const { data } = manifest.safeParse(item);
        if (!data) findings.push({ file, line: lineOf([]), message: "needs apiVersion, kind and metadata.name" });
        return data ?? [];
      }),
    );
  if (findings[0]) throw new Error(formatFinding(findings[0]));
  return manifests.toSorted((a, b) => Number(isPrerequisite(b)) - Number(isPrerequisite(a)));
}

/**
 * Waits for the Service default/kubernetes, since an add-on's Service could take its address until it exists. The check
 * is skipped for a simulated cluster, which has no Services, and if reading them is forbidden.
 */
export async function assertApiService(store: Store, signal: AbortSignal): Promise<void> {
  if (store.home !== "kubernetes") return;
  const missing = await store
    .get(Service, { namespace: "default", name: "kubernetes" }, { signal })
    .then((service) => !service, ignoring("Forbidden"));
  if (missing) throw new Error("waiting for the API server to create the Service default/kubernetes");
}

interface Delivery {
  store: Store;
  /** Also patch what exists already. */
  overwrite: boolean;
  signal: AbortSignal;
}

async function deliverOne(written: Manifest, { store, overwrite, signal }: Delivery): Promise<void> {
  const type = await store.discover(typeOf(written), { signal });
  if (!type) throw new Error(`the cluster does not serve ${written.kind} in ${written.apiVersion}`);
  const namespace = type.namespaced ? (written.metadata.namespace ?? "default") : undefined;
  const object = { ...written, metadata: { ...written.metadata, namespace } };
  // Reads before creating, since creating a Service with a fixed address twice fails as Invalid.
  if (!(await store.get(type, object.metadata, { signal }))) {
    await store.create(type, object, { signal }).catch(ignoring("AlreadyExists"));
  } else if (overwrite) await store.patch(type, object.metadata, object, { signal });
}

/** Tries every object, then throws the first failure. An object that fails may depend on a later one. */
export async function deliver(resource: ReturnType<typeof resourceIn>, delivery: Delivery): Promise<void> {
  const failures: string[] = [];
  for (const object of await resource.manifests()) {
    await deliverOne(object, delivery).catch((error: unknown) =>
      failures.push(`${titleOf(object)}: ${messageOf(error)}`),
    );
  }
  if (failures[0]) throw new Error(failures[0]);
}
