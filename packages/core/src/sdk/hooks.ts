// What commands and shared controllers need to know of a kind. Core, modules and providers all register the same hooks.
// Each is optional, and none writes or calls a cloud.

import type { ContractObject } from "../api/contract.ts";
import type { Difference } from "../api/differences.ts";
import type { Problem } from "../api/errors.ts";
import type { Hold } from "../api/hold.ts";
import type { Fields } from "../api/json.ts";
import type { Kind, Reference } from "../api/kind.ts";
import type { Cluster } from "../api/kinds/cluster.ts";
import type { Environment } from "../api/manifest/substitute.ts";
import type { GroupKind, KubeObject, Manifest, ObjectRef, ResourceType, StringMap } from "../api/object.ts";
import type { KindOf, Read } from "../reconciler/read.ts";
import type { Essentials } from "../reconciler/recovery.ts";
import type { WaitingResult } from "../reconciler/waiting.ts";
import type { Desired } from "./desired.ts";
import type { Forecast } from "./forecast.ts";

export interface FieldEffect extends Difference {
  effect: "inPlace" | "newMachinesOnly" | "none" | "unknown";
}

export interface PoolForecast extends Forecast {
  /** How many Machines it has now. */
  current: number;
}

export interface Around<T> {
  /** The object as it is stored. */
  before: T | undefined;
  cluster: Cluster;
  /** The other objects as they are stored. */
  stored?: Read;
}

/** The objects as they will be once an input is applied. */
export interface AfterApply {
  env: Environment;
  read: Read;
  /** Leaves out the stored objects that the user may not list. */
  list<T extends KubeObject>(type: ResourceType<T>, scope: Partial<ObjectRef>): Promise<T[]>;
}

export interface KindHooks<T extends KubeObject = KubeObject> {
  kind: GroupKind;
  /** A "cluster" gives its name to a cluster. A "class" belongs to none, and clusters in any namespace may name it. */
  role?: "cluster" | "class" | "controlPlane" | "pool" | "infraCluster" | "infraMachine" | "infraPool";
  /** The kind of cluster that its objects name: Cluster unless set. */
  partOf?: ResourceType;
  /** `delete` adds it first, to an object that no manager has seen yet. */
  finalizer?: string;
  /** The Secrets that it names, directly or through an identity, are kept until it is gone. */
  holdsCredentials?: boolean;
  /** Further fields for the recovery copy in its status. */
  essentials?: Essentials;
  /** The objects that it refers to and needs. */
  references?(object: T): Reference[];
  /** A further reason for a pause, besides its annotation and its Cluster. */
  pausedBy?(object: T, read: Read): Promise<Hold | undefined>;

  /** Every object that should finally exist because this one does. Secrets may be left out. */
  expand?(this: void, object: T, read: Read): Promise<Desired[] | WaitingResult>;
  /** For a "cluster" or "pool" from which one of core's is derived: that Cluster or MachineDeployment. */
  target?(this: void, object: T): ObjectRef;
  /** On Cluster and MachineDeployment: the object whose `target` this is, if any. */
  sourceOf?(object: T): (GroupKind & ObjectRef) | undefined;
  /** For an "infraCluster" that belongs to no provider: the object that providers are shown in its place. */
  providerView?(object: T): ContractObject | undefined;

  /** What an edit does to machines, where `forecast` does not say. */
  diff?(before: T, after: T): FieldEffect[];
  /** What will become of its Machines. Undefined where its owner's forecast covers them. */
  forecast?(this: void, object: T, read: Read, around: Around<T>): Promise<PoolForecast | undefined>;
  /** For an InfraMachine or its template, where machines run on a fixed set of hosts: those that a new one could get. */
  freeHosts?(this: void, object: T, list: AfterApply["list"]): Promise<string[]>;
  /** For a Cluster, a MachinePool, or with `target`: why what is derived is not as declared yet, and why it is held back. */
  describe?(object: T, read: Read): Promise<{ pending?: string; held?: string }>;
  /** For `rollout pause` and `rollout resume`. `patch` applies to the spec unless `at` is set. */
  rollout?: { isPaused(object: T, now: number): boolean; patch(paused: boolean): Fields; at?: "metadata" };

  apply?: {
    /** Annotations for a namespace that the same input has to create. */
    namespaceAnnotations?(manifest: Manifest, namespace: string): StringMap | undefined;
    /** A merge patch that removes stored fields which this manifest excludes. */
    clears?(manifest: Manifest): Fields | undefined;
    /** For `up` and `plan`: what is wrong or doubtful only in view of other objects. */
    problems?(this: void, object: T, applied: AfterApply, before: T | undefined): Promise<Problem[]>;
    /** For a kind whose status the user writes: what is wrong with a new status. */
    statusProblems?(this: void, before: T, status: unknown): Problem[];
    /** Continues a sentence that begins with the kind, where no loaded provider has it. */
    whenMissing?: string;
  };

  move?: {
    /** All its objects move with their namespace, although nothing owns or names them. */
    withNamespace?: boolean;
    /** It and all that refers to it must move together, as an address pool and its claims must. */
    indivisible?: boolean;
    /** The annotation that pauses it, where a paused Cluster does not. */
    pauseAnnotation?(object: T): string;
    /** Whether an Ironherd manager acknowledges a pause with the condition Paused. */
    reportsPause?(object: T): boolean;
    /** A ConfigMap that is left at the source, and keeps an object of this name from being managed there. */
    tombstone?(object: T): { metadata: ObjectRef; data: StringMap } | undefined;
    /** Why it cannot change managers at this moment, if there is a reason. */
    unsettled?(object: T): string | undefined;
  };
}

/** Infers the type of the objects from the kind. */
export const defineHooks = <T extends KubeObject>(
  kind: KindOf<T>,
  hooks: Omit<KindHooks<NoInfer<T>>, "kind">,
): KindHooks => ({ kind, ...hooks });

/** Kinds and hooks that are part of core. */
export interface Module {
  kinds: readonly Kind[];
  hooks: readonly KindHooks[];
}
