import { Annotation } from "./names.ts";

export type StringMap = Record<string, string>;

export interface ObjectRef {
  /** Absent for kinds that have no namespace. */
  namespace?: string;
  name: string;
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface DraftMeta extends ObjectRef {
  labels?: StringMap;
  annotations?: StringMap;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

export interface ObjectMeta extends DraftMeta {
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  generation?: number;
  deletionTimestamp?: string;
}

/** An object as a store returns it. Caches share these values: never change one in place. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

export interface Resource<Spec, Status> extends KubeObject {
  spec: Spec;
  status?: Status;
}

/** An object of a kind that the code does not know. */
export interface Unstructured extends KubeObject {
  [field: string]: unknown;
}

/** An object before a store has accepted it. */
export type Draft<T extends KubeObject> = { metadata: DraftMeta } & {
  [Field in keyof T as Exclude<Field, keyof KubeObject>]: T[Field];
};

/** An object as its author wrote it. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: DraftMeta;
  [field: string]: unknown;
}

export interface GroupKind {
  /** Empty for Kubernetes' core group. */
  group: string;
  kind: string;
}

declare const objectType: unique symbol;

/** Identifies a kind's API resource, and carries the TypeScript type of its objects. */
export interface ResourceType<T extends KubeObject = KubeObject> extends GroupKind {
  version: string;
  plural: string;
  namespaced: boolean;
  /** Status is written apart from the rest, through `/status`. */
  hasStatus: boolean;
  readonly [objectType]?: T;
}

export const apiVersionOf = ({ group, version }: { group: string; version: string }) =>
  group ? `${group}/${version}` : version;

export function typeOf({ apiVersion, kind }: { apiVersion: string; kind: string }) {
  const slash = apiVersion.indexOf("/");
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1), kind };
}

/** `Machine.cluster.x-k8s.io`, or `Secret`. */
export const qualifiedKind = ({ group, kind }: GroupKind) => (group ? `${kind}.${group}` : kind);

export const sameKind = (a: GroupKind, b: GroupKind) => a.kind === b.kind && a.group === b.group;

export const keyOf = ({ namespace, name }: ObjectRef) => (namespace ? `${namespace}/${name}` : name);

export function refOf(key: string): ObjectRef {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** How messages name an object: `Machine default/web-1`. */
export const titleOf = (object: { kind: string; metadata: ObjectRef }) => `${object.kind} ${keyOf(object.metadata)}`;

/** The object called `name` in the same namespace. */
export const beside = (object: { metadata: ObjectRef }, name: string): ObjectRef => ({
  namespace: object.metadata.namespace,
  name,
});

export const isDeleting = (object: KubeObject) => object.metadata.deletionTimestamp !== undefined;

export const labelOf = (object: { metadata: DraftMeta }, name: string) => object.metadata.labels?.[name];

export const annotationOf = (object: { metadata: DraftMeta }, name: string) => object.metadata.annotations?.[name];

/** Cluster API's flag annotations count by their presence, whatever their value. */
export const hasAnnotation = (object: { metadata: DraftMeta }, name: string) =>
  annotationOf(object, name) !== undefined;

export const hasFinalizer = (object: KubeObject, name: string) => object.metadata.finalizers?.includes(name) ?? false;

export const controllerOf = (object: KubeObject) => object.metadata.ownerReferences?.find((owner) => owner.controller);

export const ownerOf = (object: KubeObject, kind: GroupKind) =>
  object.metadata.ownerReferences?.find((owner) => sameKind(typeOf(owner), kind));

export const ownedBy = ({ apiVersion, kind, metadata }: KubeObject): OwnerReference => ({
  apiVersion,
  kind,
  name: metadata.name,
  uid: metadata.uid,
});

export const controlledBy = (owner: KubeObject): OwnerReference => ({
  ...ownedBy(owner),
  controller: true,
  blockOwnerDeletion: true,
});

/** Resource versions of one kind are comparable: decimal integers without leading zeros. */
export const isNewer = (a: string, b: string) => (a.length === b.length ? a > b : a.length > b.length);

/** Kubernetes keeps times to the second. */
export const timestamp = (ms: number) => `${new Date(ms).toISOString().slice(0, 19)}Z`;

/** When the object was first created, in whichever store that was. */
export const createdAt = (object: KubeObject) =>
  Date.parse(annotationOf(object, Annotation.createdAt) ?? "") || Date.parse(object.metadata.creationTimestamp);

/** Compares by code point, so that no order depends on the locale. */
export const compareText = (a: string, b: string) => (a < b ? -1 : Number(a > b));

export const byName = (a: KubeObject, b: KubeObject) => compareText(a.metadata.name, b.metadata.name);

export const oldestFirst = (a: KubeObject, b: KubeObject) => createdAt(a) - createdAt(b) || byName(a, b);

/** A declared object as a store would return it. */
export function asStored<T extends KubeObject>(manifest: Manifest, now: number): T {
  const defaults = { uid: titleOf(manifest), resourceVersion: "0", creationTimestamp: timestamp(now) };
  return { ...manifest, metadata: { ...defaults, ...manifest.metadata } } as unknown as T;
}

/** Whether the object came from a store, and not from `asStored`. */
export const isStored = ({ metadata }: KubeObject) => metadata.resourceVersion !== "0";

/** The object without its metadata and status. */
export function contentOf<T extends KubeObject | Manifest>(object: T) {
  const { metadata: _metadata, status: _status, ...content } = object as T & { status?: unknown };
  return content;
}
