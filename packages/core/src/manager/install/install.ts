import { isTrue } from "../../api/conditions.ts";
import { messageOf } from "../../api/errors.ts";
import { combinePatches, equal, type Fields, valueAt } from "../../api/json.ts";
import { CustomResourceDefinition, Namespace } from "../../api/kinds/builtin.ts";
import { Label, labelOf, MANAGED_BY_IRONHERD, sameKind, titleOf, typeOf } from "../../api/meta.ts";
import type { Draft, KubeObject, Manifest, ObjectRef } from "../../api/object.ts";
import { sleep, systemClock, withTimeout } from "../../runtime/clock.ts";
import { merge, writeMerged } from "../../sdk/merge.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { type CallOptions, listAll, type Store } from "../../store/store.ts";
import { SHARED_GROUPS } from "./crds.ts";
import { type Installation, installationManifests } from "./manifests.ts";

export interface InstalledCrd {
  name: string;
  /** "foreign": another installation's, which is left as it is. */
  result: "created" | "updated" | "unchanged" | "foreign";
}

export interface Installed extends InstalledCrd, ObjectRef {
  kind: string;
}

export interface InstallOptions extends CallOptions {
  /** Also replace the CRDs that another installation has made. Their objects stay. */
  takeOverCrds?: boolean;
}

const ESTABLISH_TIMEOUT_MS = 60_000;

const isOurs = (object: KubeObject) => labelOf(object, Label.managedBy) === MANAGED_BY_IRONHERD;

/** Drops the fields that the API server's own controllers keep changing. */
const declaredOf = (object: KubeObject) => ({
  ...object,
  status: undefined,
  metadata: { ...object.metadata, resourceVersion: undefined },
});

function resultOf(before: KubeObject | undefined, after: KubeObject): Installed["result"] {
  if (!before) return "created";
  return equal(declaredOf(before), declaredOf(after)) ? "unchanged" : "updated";
}

/** A CRD-only installation keeps the earlier versions of a full one, and no upgrade drops the webhook's CA bundle. */
function crdPatch(wanted: Manifest, present: CustomResourceDefinition): Fields {
  const { conversion, versions } = wanted.spec as {
    conversion?: { webhook: { clientConfig: object } };
    versions: { name: string }[];
  };
  if (isOurs(present) && !conversion && valueAt(present, ["spec", "conversion", "webhook"])) {
    const earlier = present.spec.versions.filter(({ name }) => !versions.some((version) => version.name === name));
    return combinePatches(wanted, { spec: { versions: [...versions, ...earlier] } });
  }
  const cleared = conversion
    ? { webhook: { clientConfig: { url: null, service: null, caBundle: isOurs(present) ? undefined : null } } }
    : { strategy: "None", webhook: null };
  const annotations = isOurs(present) ? undefined : { "cert-manager.io/inject-ca-from": null };
  return combinePatches({ metadata: { annotations }, spec: { conversion: cleared } }, wanted);
}

async function installCrd(store: Store, wanted: Manifest, options: InstallOptions): Promise<Installed["result"]> {
  const { signal, takeOverCrds } = options;
  const ref = { name: wanted.metadata.name };
  const { group, names, versions } = (wanted as unknown as CustomResourceDefinition).spec;
  const present = await store.get(CustomResourceDefinition, ref, { signal });
  if (present && !isOurs(present) && (SHARED_GROUPS.includes(group) || !takeOverCrds)) return "foreign";
  const written = present
    ? await store.patch(CustomResourceDefinition, ref, crdPatch(wanted, present), { signal })
    : await store.create(CustomResourceDefinition, wanted as unknown as Draft<CustomResourceDefinition>, { signal });

  await withTimeout(systemClock, ESTABLISH_TIMEOUT_MS, signal, async (limit) => {
    const call = { signal: limit };
    const served = async () =>
      isTrue(await store.get(CustomResourceDefinition, ref, call), "Established") &&
      store.discover({ group, kind: names.kind, version: versions[0]?.name }, call);
    while (!(await served())) await sleep(systemClock, 100, limit);
  });
  return resultOf(present, written);
}

async function installOther(store: Store, wanted: Manifest, { signal }: InstallOptions): Promise<Installed["result"]> {
  const type = await store.discover(typeOf(wanted), { signal });
  if (!type) throw new Error(`${store.location} does not serve ${wanted.kind}`);
  // clusterctl refuses to work where one provider has two records, in whichever namespaces.
  const { name } = wanted.metadata;
  const namespace = wanted.kind === "Provider" ? undefined : wanted.metadata.namespace;
  const { items } = await listAll(store, type, { namespace, name, signal });
  if (items.some((object) => !isOurs(object))) return sameKind(type, Namespace) ? "unchanged" : "foreign";
  const present = items.find(({ metadata }) => metadata.namespace === wanted.metadata.namespace);
  return resultOf(present, await writeMerged(store, type, present, merge(present, wanted), { signal }));
}

/** Installs or upgrades, and returns once every kind is served. It is safe to repeat. */
export async function install(
  store: Store,
  installation: Installation,
  options: InstallOptions = {},
): Promise<Installed[]> {
  const one = async (wanted: Manifest, how: typeof installCrd): Promise<Installed> => {
    const result = await how(store, wanted, options).catch((error: unknown) => {
      throw new Error(`cannot install ${titleOf(wanted)}: ${messageOf(error)}`, { cause: error });
    });
    return { kind: wanted.kind, namespace: wanted.metadata.namespace, name: wanted.metadata.name, result };
  };
  const manifests = installationManifests(installation);
  const crds = manifests.filter(({ kind }) => kind === CustomResourceDefinition.kind);
  const installed = await Promise.all(crds.map((crd) => one(crd, installCrd)));
  for (const wanted of manifests.filter((manifest) => !crds.includes(manifest))) {
    // Kubernetes has admission policies from v1.30 on, and the manager works without them.
    if (wanted.kind.startsWith("ValidatingAdmission") && !(await store.discover(typeOf(wanted), options))) continue;
    installed.push(await one(wanted, installOther));
  }
  return installed;
}

export const installCrds = async (
  store: Store,
  registry: KindRegistry,
  options: InstallOptions = {},
): Promise<InstalledCrd[]> =>
  (await install(store, { registry }, options)).map(({ name, result }) => ({ name, result }));
