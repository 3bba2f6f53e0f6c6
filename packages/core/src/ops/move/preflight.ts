// The checks that run before a move's first change. They write nothing.

import { closure, uniqueBy } from "../../api/collections.ts";
import { InputError, messageOf } from "../../api/errors.ts";
import { valueAt } from "../../api/json.ts";
import { builtin, ConfigMap, Namespace } from "../../api/kinds/builtin.ts";
import { INFRASTRUCTURE_API, qualifiedKind, titleOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { someOf } from "../../api/words.ts";
import { findInstalledManager } from "../../manager/installation.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { holding, isArriving, patched } from "./annotations.ts";
import { keyOfPlace, PROVIDER_RECORD } from "./discovery.ts";
import { ownersFirst, type Vertex } from "./graph.ts";
import { idOf, isActive, isBuiltIn, isCluster, isData, type Item, itemTitle, namespaceOf } from "./item.ts";
import type { Place, Site } from "./site.ts";
import { clashOf, portable, type Target } from "./target.ts";

const MOST_PROBLEMS = 20;

export function refuseFor(problems: readonly string[]): void {
  if (problems.length === 0) return;
  const more = problems.length > MOST_PROBLEMS ? [`and ${problems.length - MOST_PROBLEMS} more`] : [];
  throw new Error([...problems.slice(0, MOST_PROBLEMS), ...more, "  Nothing was changed."].join("\n"));
}

const oneOfEachKind = (items: readonly Item[]) => uniqueBy(items, ({ type }) => qualifiedKind(type));

const placeOf = (item: Item): Place => ({ type: item.type, namespace: namespaceOf(item) });

export const placesOf = (items: readonly Item[]) => uniqueBy(items.map(placeOf), keyOfPlace);

interface AccessReview extends KubeObject {
  spec: { resourceAttributes: Record<string, string | undefined> };
  status?: { allowed: boolean };
}
const AccessReview = builtin<AccessReview>("authorization.k8s.io", "SelfSubjectAccessReview", { namespaced: false });

/** A verb may name a subresource: `patch/status`. */
export async function missingRights({ store, call }: Site, places: readonly Place[], verbs: readonly string[]) {
  const may = async (resourceAttributes: AccessReview["spec"]["resourceAttributes"]) =>
    (await store.create(AccessReview, { metadata: { name: "" }, spec: { resourceAttributes } }, call)).status?.allowed;
  if (store.home === "embedded" || (await may({ verb: "*", group: "*", resource: "*" }))) return [];
  const lacking = places.map(async ({ type: { group, plural: resource, hasStatus }, namespace }) => {
    const denied: string[] = [];
    for (const action of verbs) {
      const [verb, subresource] = action.split("/");
      if ((!subresource || hasStatus) && !(await may({ verb, group, resource, subresource, namespace })))
        denied.push(action);
    }
    return denied.length > 0 ? [`you may not ${denied.join(", ")} ${resource} in ${store.location}`] : [];
  });
  return (await Promise.all(lacking)).flat();
}

/** The journal and the tombstones are ConfigMaps. */
export const missingJournalRights = (site: Site, namespace: string) =>
  missingRights(site, [{ type: ConfigMap, namespace }], ["create", "patch", "delete"]);

export function halfArrived(items: readonly Item[]): string[] {
  const [title] = items.filter(isArriving).map(itemTitle);
  return title ? [`${title} came with a move or restore that is unfinished: finish or abort that first`] : [];
}

function ownerCycles(items: readonly Item[]): string[] {
  const ordered = new Set(ownersFirst(items).flat());
  const titles = items.filter((item) => !ordered.has(item)).map(itemTitle);
  return titles.length > 0 ? [`the owner references of ${someOf(titles)} form a cycle`] : [];
}

async function missingKinds(target: Target, items: readonly Item[]): Promise<string[]> {
  const { home, location } = target.site.store;
  const remedy = home === "embedded" ? "it keeps another version" : "install its CRD there";
  const missing = oneOfEachKind(items).map(async ({ type, object }) => {
    const served = await target.typeFor(type);
    if (!served) return [`${location} does not serve ${type.kind} in ${object.apiVersion}: ${remedy}`];
    const scope = served.namespaced ? "namespaced" : "cluster-scoped";
    const mismatch = `${type.kind} is ${scope} in ${location}, unlike here: apply its objects there, and delete them here`;
    return served.namespaced === type.namespaced ? [] : [mismatch];
  });
  return (await Promise.all(missing)).flat();
}

/** A dry run fails in a namespace that does not exist yet, so it uses the default namespace then. */
async function dryRunCreate(target: Target, item: Item): Promise<string[]> {
  const { store, call } = target.site;
  const { namespace } = item.object.metadata;
  const isAbsent = async (name: string) => !(await store.get(Namespace, { name }, call));
  const absent = namespace && (await isAbsent(namespace).catch(ignoring("Forbidden")));
  const staged = patched(portable(item), { metadata: { namespace: absent ? store.defaultNamespace : namespace } });
  const { object } = patched(staged, holding(staged, { move: "rehearsal", role: "arriving" }));
  try {
    if (absent) await store.create(Namespace, { metadata: { name: namespace } }, { ...call, dryRun: true });
    await store.create((await target.typeFor(item.type))!, object, { ...call, dryRun: true, strict: true });
    return [];
  } catch (error) {
    if (absent && isStoreError(error, "AlreadyExists", "NotFound")) return [];
    if (!isStoreError(error, "Invalid", "Forbidden", "Unavailable")) throw error;
    const condition = error.reason === "Unavailable" ? "cannot say whether it would take" : "would refuse";
    return [`${store.location} ${condition} ${itemTitle(item)}: ${messageOf(error)}`];
  }
}

/** Throws unless the target can accept all the items. Returns the objects that it has now. */
export async function checkTarget(target: Target, items: readonly Item[]): Promise<Map<string, Item>> {
  const { site } = target;
  refuseFor([...ownerCycles(items), ...(await missingKinds(target, items))]);
  await target.expect(items);
  refuseFor(await missingRights(site, target.places, ["list"]));

  const present = await target.read();
  const clashes = items.flatMap((item) => {
    const existing = present.get(idOf(item));
    const clash = existing && !target.isCopy(existing) && clashOf(item, existing);
    return clash ? [`${itemTitle(item)} cannot go to ${site.store.location}: it ${clash}`] : [];
  });
  refuseFor(clashes);
  const fresh = items.filter((item) => !present.has(idOf(item)));
  const written = new Set(placesOf(fresh).map(keyOfPlace));
  const places = target.places.filter((place) => written.has(keyOfPlace(place)));
  refuseFor(await missingRights(site, places, ["create", "patch", "patch/status", "delete"]));
  refuseFor((await Promise.all(oneOfEachKind(fresh).map((item) => dryRunCreate(target, item)))).flat());
  return present;
}

export function assertDistinct(source: { id: string }, target: { id: string; location: string }): void {
  if (source.id === target.id) throw new InputError(`the source and the target are the same: ${target.location}`);
}

async function providerVersions(site: Site): Promise<Map<string, string>> {
  const type = await site.store.discover(PROVIDER_RECORD, site.call);
  const records = (type && (await site.list({ type }).catch(ignoring("Forbidden")))) ?? [];
  return new Map(records.map(({ object }) => [object.metadata.name, String(valueAt(object, ["version"]))]));
}

/** Compares the providers that clusterctl installed. None may be given objects from a later release of itself. */
export async function olderProviders(source: Site, target: Site): Promise<string[]> {
  const [ours, theirs] = await Promise.all([providerVersions(source), providerVersions(target)]);
  const release = (version: string) => version.replace(/[-+].*/, "");
  return [...ours].flatMap(([name, version]) => {
    const other = theirs.get(name);
    if (!other || release(other).localeCompare(release(version), "en", { numeric: true }) >= 0) return [];
    return [`the provider ${name} is ${version} at the source and only ${other} at the target: upgrade it`];
  });
}

/** Warns of objects that no controller at the target will reconcile. */
export async function unattended(site: Site, items: readonly Item[]): Promise<string[]> {
  const { store, call, registry } = site;
  if (await findInstalledManager(store, call)) return [];
  const idle = 'no manager runs at the target: nothing will reconcile there until you start one, with "ironherd run"';
  const warnings = (await site.isLeaseTaken()) ? [] : [idle];
  const reconciled = oneOfEachKind(items.filter((item) => isActive(item) && !isBuiltIn(item.type)));
  const foreign = reconciled.filter(({ type }) => !registry.kind(type)).map(({ type }) => type.kind);
  if (store.home === "embedded" && foreign.length > 0)
    warnings.push(`no loaded provider has ${someOf(foreign)}: nothing will reconcile them at the target`);
  return warnings;
}

/** Warns of infrastructure whose credentials come from the manager's environment and not from a Secret. */
export function ambientCredentials(vertices: readonly Vertex[], registry: KindRegistry): string[] {
  const infrastructure = vertices.filter(isCluster).flatMap(({ needs }) => needs);
  return infrastructure.flatMap((infra) => {
    const { type, object } = infra;
    const hasSecret = [...closure([infra], ({ needs }) => needs)].some((needed) => isData(needed.type));
    const provider = registry.providerOf(type);
    const guess = type.group === INFRASTRUCTURE_API ? "whatever credentials it needs" : undefined;
    const what = provider ? provider.move?.ambient?.(object) : guess;
    if (!what || hasSecret) return [];
    return [
      `${titleOf(object)} takes ${what} from its manager's environment, which does not move: give the target's manager its own`,
    ];
  });
}
