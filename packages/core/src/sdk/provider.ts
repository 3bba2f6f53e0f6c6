import type * as z from "zod";
import type { ContractObject } from "../api/contract.ts";
import type { Kind, Reference } from "../api/kind.ts";
import type { DraftMeta, GroupKind, KubeObject, Manifest, ObjectRef, ResourceType } from "../api/object.ts";
import type { Controller } from "../runtime/controller.ts";
import type { BootstrapActuator } from "./bootstrap.ts";
import type { ClusterActuator } from "./cluster.ts";
import type { ProviderEnvironment } from "./context.ts";
import type { ControlPlaneActuator } from "./control-plane.ts";
import type { Check, DoctorContext } from "./doctor.ts";
import type { ControlPlaneContract } from "./forecast.ts";
import type { KindHooks } from "./hooks.ts";
import type { MachineActuator } from "./machine.ts";
import type { Platform } from "./platform.ts";
import type { PoolActuator } from "./pool.ts";
import type { Counterpart } from "./upstream.ts";

/** Raised only by a change that would break existing providers. */
export const CONTRACT_VERSION = 1;

/** What the engine must know of a provider's objects to check them and to carry them elsewhere. All are pure. */
export interface MoveContract {
  /** What an object of one of the provider's kinds names and needs: Secrets, identities, hosts. */
  references?(object: Manifest): Reference[];
  /** Kinds, besides the InfraMachine and InfraCluster, whose objects must be gone before the Secrets that they name. */
  holders?: readonly Kind[];
  /** Why the object cannot change managers at this moment, if there is a reason. */
  unsettled?(object: Manifest): string | undefined;
  /** What the object takes from its manager's own environment, which no move can carry: "AWS credentials". */
  ambient?(object: Manifest): string | undefined;
}

export interface ProviderDefinition<MachineSpec extends z.ZodType, Inputs, ClusterSpec extends z.ZodType> {
  name: string;
  description: string;
  /** Every kind that it claims. Import cloud SDKs on first use, not beside these. */
  kinds: readonly Kind[];
  machine?: MachineActuator<MachineSpec, Inputs>;
  cluster?: ClusterActuator<ClusterSpec>;
  /** For MachinePools. Made with `definePoolActuator`. */
  pool?: PoolActuator;
  bootstrap?: BootstrapActuator;
  controlPlane?: ControlPlaneContract | ControlPlaneActuator;
  move?: MoveContract;
  /** Made with `defineHooks`. They take precedence over those that follow from the contracts above. */
  hooks?: readonly KindHooks[];
  /** Offers its machines to the kinds that have a `spec.platform`. Made with `definePlatform`. */
  platform?: Platform;
  /** Files for `generate cluster`, by flavor. "default" serves where the user names none. */
  templates?: Readonly<Record<string, URL>>;
  /** The Go providers that have the same kinds. */
  replaces?: readonly Counterpart[];
  /** It honours `host.intercept`. A dry run calls none of the drivers or controllers of a provider that does not. */
  interceptsWrites?: boolean;
  /** Kinds of other projects that it reads. An installed manager gets the right to. */
  reads?: readonly ResourceType[];
  /** For `ironherd doctor`: whether credentials, services and quotas will do. */
  doctor?(context: DoctorContext<z.output<MachineSpec>>): AsyncIterable<Check>;
  /** For work that no contract covers. They run under the same lease and scope as the engine's own. */
  controllers?(host: ProviderEnvironment, registry: KindRegistry): Controller[];
}

export interface Provider extends ProviderDefinition<z.ZodType, unknown, z.ZodType> {
  contractVersion: number;
}

/** The default export of a provider's package. */
export function defineProvider<MachineSpec extends z.ZodType, Inputs, ClusterSpec extends z.ZodType>(
  definition: ProviderDefinition<MachineSpec, Inputs, ClusterSpec>,
): Provider {
  return { ...definition, contractVersion: CONTRACT_VERSION };
}

/** The kinds of core and of the loaded providers, each with exactly one claimant, and the hooks of any kind. */
export interface KindRegistry {
  readonly providers: readonly Provider[];
  readonly kinds: Kind[];
  /** The Go providers whose kinds the loaded ones have. */
  readonly counterparts: Counterpart[];
  kind(kind: GroupKind): Kind | undefined;
  providerOf(kind: GroupKind): Provider | undefined;
  /** By the value of `spec.platform.type`. */
  providerOfPlatform(type: string | undefined): Provider | undefined;
  hooksOf(kind: GroupKind): KindHooks;
  kindsWith(test: (hooks: KindHooks) => unknown): Kind[];
  referencesOf(object: Manifest | KubeObject): Reference[];
  /** The cluster that an object is or belongs to, if it names one. */
  clusterOf(object: { apiVersion: string; kind: string; metadata: DraftMeta }): NamedCluster | undefined;
  /** An InfraCluster as providers are shown it. */
  providerView(infra: ContractObject | undefined): ContractObject | undefined;
  /** Why nothing may be created from this object. Kinds that no loaded provider claims are not checked. */
  refusalOf(object: KubeObject | undefined): string | undefined;
}

type NamedCluster = { type: ResourceType; ref: ObjectRef };
