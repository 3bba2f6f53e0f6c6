import * as z from "zod";
import type { ContractObject } from "../api/contract.ts";
import type { Fields } from "../api/json.ts";
import type { Kind } from "../api/kind.ts";
import type { Creates } from "./cluster.ts";
import type { Context, Timing } from "./context.ts";
import type { BootstrapData } from "./machine.ts";

export interface PoolContext<Location = unknown> extends Context {
  /** The value of the ownership tag on everything that is made for this pool. */
  identity: string;
  /** As stored, so its spec may be invalid. */
  object: ContractObject;
  infraCluster: ContractObject | undefined;
  /** The driver's last `location`. */
  recorded: Location | undefined;
}

/** What new instances are made from, besides the spec. */
export interface PoolTemplate {
  /** Changes exactly when the instances must be replaced. Other changes are for new instances only. */
  revision: string;
  version: string | undefined;
  bootstrap: BootstrapData;
}

export interface DesiredPool {
  /** The MachinePool's name. */
  name: string;
  /** Within the actuator's `limits`. */
  replicas: number;
  /** An autoscaler sizes the group, so `replicas` counts only when the group is created. */
  autoscaled: boolean;
  failureDomains: readonly string[];
  /** Undefined while there is no bootstrap data for the declared version. Then a group is only resized, and none is made. */
  template: PoolTemplate | undefined;
}

export interface PoolProgress {
  /** Why there is no group yet, as a message for the user. */
  waitingFor?: string;
  /** The group, unless it does not exist. */
  group?: {
    providerID: string;
    /** The size that the cloud keeps it at. */
    replicas: number;
    /** The provider IDs of its instances. */
    instances: string[];
    /** How far the replacement of instances has come, or why it has stopped. Absent if none is to be replaced. */
    rollout?: string;
    /** Why the cloud cannot launch the instances that are lacking. */
    shortage?: string;
  };
  /** The provider's own fields, which are merged into the status. */
  status?: Fields;
}

/** Acts on one group of instances during one reconcile. */
export interface PoolDriver<Spec = unknown, Location = unknown> extends Timing {
  /** The account and region that the credentials lead to. Nothing counts as gone while it differs from the record. */
  account: string;
  /** JSON without secrets. It is recorded, so that the pool can be deleted after its InfraCluster has gone. */
  location?: Location;
  /** Read-only. Names whatever exists under the identity, with the instances that have not ended. */
  observe(creates: Creates): Promise<string[]>;
  /** Creates or updates the group. Every create goes through `creates`, and it can be interrupted anywhere. */
  ensure(spec: Spec, desired: DesiredPool, creates: Creates): Promise<PoolProgress>;
  /** Repeated until `observe` finds nothing. It may resolve with what blocks the deletion. */
  delete(creates: Creates): Promise<{ waitingFor?: string } | void>;
}

export interface PoolLimits {
  minReplicas?: number;
  maxReplicas?: number;
  /** Why instances are not replaced when the revision changes, if the spec says so. */
  keepsInstances?: string;
  /** How many more instances than `replicas` may run during a rollout, in percent. */
  surgePercent?: number;
}

/** For a group that the cloud keeps at its size. Tag its instances with the pool's identity, so that `orphans` knows them. */
export interface PoolActuator<Spec extends z.ZodType = z.ZodType, Location = unknown> {
  /** Made with `defineInfraPool`. */
  kind: Kind<Spec>;
  /** The fields of the spec, by dotted path, whose change replaces the instances. Adding one does so too, where it is set. */
  rollingFields: readonly string[];
  /** Pure. */
  limits?(spec: z.output<Spec>): PoolLimits;
  /** Called on every poll, so keep clients in `host.once`. */
  connect(context: PoolContext<Location>): Promise<PoolDriver<z.output<Spec>, Location>>;
}

/** Infers the type of the spec from the kind. */
export const definePoolActuator = <Spec extends z.ZodType, Location>(actuator: PoolActuator<Spec, Location>) =>
  actuator as PoolActuator;
