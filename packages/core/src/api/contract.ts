// Cluster API's field contract: what core reads from any provider's objects, ours or not.

import type { Condition } from "./conditions.ts";
import { Annotation, annotationOf, compareText, hasAnnotation } from "./meta.ts";
import type { DraftMeta, KubeObject } from "./object.ts";
import type { Address, FailureDomain } from "./schema.ts";

export interface Endpoint {
  host: string;
  port: number;
}

/** An InfraCluster, InfraMachine, InfraMachinePool, bootstrap config or control plane, of either contract version. */
export interface ContractObject extends KubeObject {
  spec?: {
    providerID?: string;
    providerIDList?: string[];
    failureDomain?: string;
    controlPlaneEndpoint?: Partial<Endpoint>;
    replicas?: number;
    version?: string;
  };
  status?: {
    observedGeneration?: number;
    conditions?: Condition[];
    initialization?: { provisioned?: boolean; dataSecretCreated?: boolean; controlPlaneInitialized?: boolean };
    ready?: boolean;
    initialized?: boolean;
    failureMessage?: string;
    addresses?: Address[];
    failureDomain?: string;
    failureDomains?: FailureDomain[] | Record<string, Omit<FailureDomain, "name">>;
    dataSecretName?: string;
    replicas?: number;
    infrastructureMachineKind?: string;
  };
}

export interface TemplateObject extends KubeObject {
  spec?: { template?: { metadata?: Pick<DraftMeta, "labels" | "annotations">; spec?: object } };
}

export const isExternallyManaged = (infraCluster: { metadata: DraftMeta }) =>
  hasAnnotation(infraCluster, Annotation.managedBy);

export const isProvisioned = (infra: ContractObject): boolean =>
  (isExternallyManaged(infra) && annotationOf(infra, Annotation.ready) === "true") ||
  (infra.status?.initialization?.provisioned ?? infra.status?.ready ?? false);

export const dataSecretOf = ({ status }: ContractObject) =>
  (status?.initialization?.dataSecretCreated ?? status?.ready) ? status?.dataSecretName : undefined;

export const isControlPlaneInitialized = ({ status }: ContractObject) =>
  status?.initialization?.controlPlaneInitialized ?? status?.initialized ?? false;

export function endpointOf(object: Pick<ContractObject, "spec"> | undefined): Endpoint | undefined {
  const { host, port } = object?.spec?.controlPlaneEndpoint ?? {};
  return host && port ? { host, port } : undefined;
}

export function failureDomainsOf({ status }: ContractObject): FailureDomain[] {
  const domains = status?.failureDomains ?? [];
  const listed = Array.isArray(domains) ? domains : Object.entries(domains).map(([name, rest]) => ({ name, ...rest }));
  return listed.toSorted((a, b) => compareText(a.name, b.name));
}

/** `AWSMachine` for `AWSMachineTemplate`. */
export const kindOfClone = (templateKind: string) => templateKind.replace(/Template$/, "");
