// The types of Kubernetes objects.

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
