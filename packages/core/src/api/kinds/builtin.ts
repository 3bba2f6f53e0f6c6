// Kubernetes' own kinds, with only the fields that Ironherd uses.

import type { Condition } from "../conditions.ts";
import type { KubeObject, ResourceType, StringMap } from "../object.ts";
import type { Address } from "../schema.ts";

export function builtin<T extends KubeObject>(
  group: string,
  kind: string,
  traits: Partial<Pick<ResourceType, "namespaced" | "hasStatus">> = {},
): ResourceType<T> {
  const plural = `${kind.toLowerCase()}s`;
  return { group, version: "v1", kind, plural, namespaced: true, hasStatus: false, ...traits };
}

const clusterWide = { namespaced: false, hasStatus: true };

export const Namespace = builtin("", "Namespace", clusterWide);

export interface Secret extends KubeObject {
  type?: string;
  /** Base64. */
  data?: StringMap;
  stringData?: StringMap;
  immutable?: boolean;
}
export const Secret = builtin<Secret>("", "Secret");

export function secretBytes(secret: Secret | undefined, key: string): Buffer | undefined {
  const encoded = secret?.data?.[key];
  return encoded === undefined ? undefined : Buffer.from(encoded, "base64");
}

/** Folds `stringData` into `data`, as the API server does on a write. */
export function normalizeSecret<T extends object>(secret: T): T {
  const { stringData, ...rest } = secret as Partial<Secret>;
  if (!stringData) return secret;
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(text).toString("base64")]);
  return { ...rest, data: { ...rest.data, ...(Object.fromEntries(encoded) as StringMap) } } as T;
}

export interface ConfigMap extends KubeObject {
  data?: StringMap;
  binaryData?: StringMap;
}
export const ConfigMap = builtin<ConfigMap>("", "ConfigMap");

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface Node extends KubeObject {
  spec?: { providerID?: string; taints?: Taint[]; unschedulable?: boolean };
  status?: {
    conditions?: Condition[];
    addresses?: Address[];
    nodeInfo?: Record<string, unknown>;
    volumesAttached?: { name: string }[];
  };
}
export const Node = builtin<Node>("", "Node", clusterWide);

export interface Event extends KubeObject {
  involvedObject: { apiVersion: string; kind: string; namespace?: string; name: string; uid: string };
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  source: { component: string };
  count: number;
  firstTimestamp: string;
  lastTimestamp: string;
}
export const Event = builtin<Event>("", "Event");

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}
export const Lease = builtin<Lease>("coordination.k8s.io", "Lease");

export const Deployment = builtin("apps", "Deployment", { hasStatus: true });

export interface CustomResourceDefinition extends KubeObject {
  spec: {
    group: string;
    scope: "Namespaced" | "Cluster";
    names: { kind: string; plural: string };
    versions: { name: string; served: boolean; storage: boolean; subresources?: { status?: object } }[];
  };
  status?: { conditions?: Condition[] };
}
export const CustomResourceDefinition = builtin<CustomResourceDefinition>(
  "apiextensions.k8s.io",
  "CustomResourceDefinition",
  clusterWide,
);
