// How a provider offers its machines to the kinds that have a `spec.platform`, and adds its part to a cloud config.

import type * as z from "zod";
import type { ContractObject } from "../api/contract.ts";
import type { Fields } from "../api/json.ts";
import type { Secret } from "../api/kinds/builtin.ts";
import type { BootstrapData } from "./machine.ts";

export interface PoolFacts {
  architecture: "amd64" | "arm64";
  /** Undefined where a bootstrap provider decides. */
  format: BootstrapData["format"] | undefined;
}

export interface CloudConfigInput {
  /** The user's own file. It may be empty. */
  text: string;
  /** `spec.platform.<field>` of a cluster, or `status.platformStatus.<field>` of an Infrastructure. Unchecked. */
  settings: unknown;
  /** Absent for an Infrastructure, which has no credentials either. */
  cluster?: { infraCluster: ContractObject; secret(name: string): Promise<Secret | undefined> };
}

export interface CloudConfig {
  /** Goes into ConfigMaps and onto machines, so it holds no secret. */
  text: string;
  /** Files for the cloud controller that hold credentials, by name. They go into a Secret and nowhere else. */
  secretFiles?: Record<string, string>;
}

export interface Platform<ClusterSettings extends z.ZodType = z.ZodType, PoolSettings extends z.ZodType = z.ZodType> {
  /** As in `spec.platform.type`: "AWS". */
  type: string;
  /** The field beside it that holds the settings: "aws". */
  field: string;
  /** The keys that the credentials Secret must have. */
  credentialKeys?: readonly string[];
  clusterSettings: ClusterSettings;
  /** A change to what the user wrote here replaces machines. A change to the two functions below never does. */
  poolSettings: PoolSettings;

  /** Pure. The spec of a `managed-by` InfraCluster of the provider's own kind, which its machines are then shown. */
  infraCluster(settings: z.output<ClusterSettings>, credentialsSecret: string | undefined): Fields;

  /** Pure. The spec of the pool's InfraMachines. */
  machine(settings: z.output<PoolSettings>, pool: PoolFacts): { spec: Fields; failureDomain?: string };

  /** Settings for a generated manifest. Their text may have variables such as `${AWS_REGION}`. */
  starter?: { cluster: Fields; pool: Fields };

  /** Only for a platform with a cloud controller. */
  cloud?: {
    /** The value of that controller's `--cloud-provider`. */
    name: string;
    /** Adds the provider's part. The message of an error reaches the user. */
    config(input: CloudConfigInput): Promise<CloudConfig> | CloudConfig;
  };
}

/** Infers the types of the settings from their schemas. */
export const definePlatform = <ClusterSettings extends z.ZodType, PoolSettings extends z.ZodType>(
  platform: Platform<ClusterSettings, PoolSettings>,
): Platform => platform;

/** What machines and the components of Kubernetes need to know of the cloud config. */
export interface CloudFacts {
  /** For every machine. Absent where the cloud config is empty. */
  file?: { path: string; content: string };
  /** Flags without their dashes, and only those that this version of Kubernetes accepts. */
  flags(version: string | undefined): Record<CloudComponent, Record<string, string>>;
}

export type CloudComponent = "kubelet" | "apiServer" | "controllerManager" | "cloudControllerManager";
