import type * as z from "zod";
import { isExternallyManaged } from "../api/contract.ts";
import type { Kind, Reference } from "../api/kind.ts";
import type { KubeObject, Manifest } from "../api/object.ts";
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
import type { KindRegistry } from "./registry.ts";
import type { Counterpart } from "./upstream.ts";

/** Raised only by a change that existing providers could not live with. */
export const CONTRACT_VERSION = 1;

/** What the engine must know of a provider's objects to check them and to carry them elsewhere. All are pure. */
export interface MoveContract {
  /** What an object of one of the provider's kinds names and needs: Secrets, identities, hosts. */
  references?(object: Manifest): Reference[];
  /** Kinds, besides the InfraMachine and InfraCluster, whose objects keep the Secrets that they name from going first. */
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

/** The hooks that follow from a provider's contracts. */
export const hooksOfContracts = ({ kinds, cluster, machine, controlPlane, move }: Provider): KindHooks[] =>
  kinds.map((kind) => {
    const roles = { infraCluster: cluster, infraMachine: machine, controlPlane };
    const role = (Object.keys(roles) as (keyof typeof roles)[]).find((name) => roles[name]?.kind === kind);
    const callsCloud = role === "infraCluster" || role === "infraMachine";
    return {
      kind,
      ...(role && { role }),
      ...(move?.references && {
        references: (object: KubeObject) => move.references!(object as KubeObject & Manifest),
        holdsCredentials: callsCloud || move.holders?.includes(kind),
      }),
      move: {
        unsettled: (object) => move?.unsettled?.(object as KubeObject & Manifest),
        ...(callsCloud && { reportsPause: (object: KubeObject) => !isExternallyManaged(object) }),
      },
    };
  });
