import type * as z from "zod";
import type { ContractObject } from "../api/contract.ts";
import type { Fields } from "../api/json.ts";
import type { Kind } from "../api/kind.ts";
import type { Node } from "../api/kinds/builtin.ts";
import type { Address } from "../api/schema.ts";
import type { Rate } from "../runtime/rate-limiter.ts";
import type { Context, Timing } from "./context.ts";

/** One machine's place in a batch. */
export interface BatchSlot {
  token: string;
  index: number;
}

export interface Instance {
  providerID: string;
  /** A "failed" instance still exists and must be deleted. A "terminated" one is gone, but is still listed. */
  state: "pending" | "running" | "stopped" | "failed" | "terminating" | "terminated";
  /** The machine identity in its ownership tag, if any. */
  identity?: string;
  /** If a batch launched it. Until `ensure` has tagged it, nothing else shows whose it is. */
  slot?: BatchSlot;
  /** Why it is in this state, where the cloud says. */
  message?: string;
  addresses?: Address[];
  failureDomain?: string;
  /** The provider's own fields: written into the spec with the provider ID, and into the status. */
  spec?: Fields;
  status?: Fields;
}

export interface MachineFacts {
  name: string;
  controlPlane: boolean;
  version: string | undefined;
  failureDomain: string | undefined;
  /** Its Node has registered. */
  joined: boolean;
}

export interface MachineContext<Inputs = unknown> extends Context {
  /** The value of the ownership tag on everything that is made for this machine. It is also the idempotency key. */
  identity: string;
  /** As stored, so its spec may be invalid. */
  object: ContractObject;
  providerID: string | undefined;
  /** What `resolve` returned for the last create. Prefer it to the objects below, which may be gone. */
  recorded: Inputs | undefined;
  /** The slots in which a batch may have launched an instance for this machine. */
  slots?: readonly BatchSlot[];
  machine: MachineFacts | undefined;
  infraCluster: ContractObject | undefined;
}

export interface BootstrapData {
  /** A secret. */
  value: Buffer;
  format: "cloud-config" | "ignition";
}

export interface Batch {
  /** The request's idempotency key. */
  token: string;
  /** Of its members, in the order of their slots. */
  identities: readonly string[];
}

/** Launches several machines of one cluster with one request. */
export interface BatchLauncher<Inputs = unknown> {
  /** The most machines in one batch. The engine puts no more than 100 in one. */
  maxSize: number;
  /** Limits the account's instances, while `launchRate` limits its requests. */
  instanceRate?: Rate;
  /** Machines with the same key may share a request. Undefined launches this one alone. */
  keyOf(inputs: Inputs, bootstrap: BootstrapData): string | undefined;
  /** Stores what differs between members, such as bootstrap data. It succeeds for every member before `create`. */
  stage?(inputs: Inputs, bootstrap: BootstrapData): Promise<void>;
  /**
   * Called on any one member's driver, so all members must build the same request. Returns the instances, each with
   * its `slot`. There may be fewer than members, and the engine launches the rest under another token.
   */
  create(inputs: Inputs, bootstrap: BootstrapData, batch: Batch): Promise<Instance[]>;
}

/** Acts on one machine's infrastructure during one reconcile. */
export interface MachineDriver<Spec = unknown, Inputs = unknown> extends Timing {
  /** The account and region that the credentials lead to. Nothing counts as gone while it differs from the record. */
  account: string;
  /** Repeating `create` with the same identity and inputs cannot make a second instance. */
  idempotent: boolean;
  /**
   * Once `observe` has returned an instance, it does so, and `delete` works, until it is gone. Without this, a new
   * instance that disappears during its deletion counts as gone only after the settling time.
   */
  steady?: boolean;
  /** Shared by all machines of the account. */
  launchRate?: Rate;

  /** Optional, and unused beside `prepare`. `ensure` must tag an instance of a batch with its machine's identity. */
  batches?: BatchLauncher<Inputs>;
  /** Read-only. Every instance that is tagged with the identity or is in one of `slots`, and the one with the provider ID. */
  observe(): Promise<Instance[]>;

  /**
   * Read-only. Resolves everything that could differ next time (a subnet by filter, an image by name) to
   * JSON, without secrets. The engine records it before `create`, and reuses it while a create is in doubt.
   */
  resolve(spec: Spec, bootstrap: BootstrapData): Promise<Inputs>;

  /**
   * Makes what `create` needs (ports, volumes), tagged with the identity. Repeated until it waits for nothing.
   * No failure here puts a create in doubt.
   */
  prepare?(inputs: Inputs): Promise<{ waitingFor?: string } | void>;

  /** The instance must carry its identity from the moment that it exists. */
  create(inputs: Inputs, bootstrap: BootstrapData): Promise<Instance>;

  /**
   * Updates what can change in place: tags, including an adopted instance's ownership tags, and balancer membership.
   * Called for a running or stopped instance when it, its spec or related objects have changed, and once after each
   * start, so it should make no call where `instance` shows that nothing differs. An invalid spec is undefined.
   * It resolves with what it still waits for, if anything. A new machine is not ready before that.
   * `annotations` are put on the object, to record work that the instance cannot show.
   */
  ensure?(
    instance: Instance,
    spec: Spec | undefined,
  ): Promise<{ waitingFor?: string; annotations?: Record<string, string> } | void>;

  /** Repeated until `observe` shows that the instance is gone. An instance that is not found is no error. */
  delete(providerID: string): Promise<void>;

  /**
   * Removes what else carries the identity (ports, volumes), once no instance is left or if none was ever made.
   * Repeated until it waits for nothing.
   */
  cleanUp?(): Promise<{ waitingFor?: string } | void>;
  /** Read-only, for `describe`. What the instance has written to its console. */
  consoleLog?(providerID: string): Promise<string | undefined>;
}

export interface FleetContext extends Context {
  infraCluster: ContractObject;
}

/** What a Node made from a spec would offer, so that an autoscaler can grow a pool from zero. */
export interface Capacity {
  /** As in a Node's `status.capacity`: `cpu`, `memory`, and the likes of `nvidia.com/gpu`. */
  resources: Record<string, string>;
  architecture?: "amd64" | "arm64";
}

export interface MachineActuator<Spec extends z.ZodType = z.ZodType, Inputs = unknown> {
  kind: Kind<Spec>;

  /**
   * The fields of the spec, by dotted path, that `ensure` applies to an instance that exists. `plan` reports an edit to
   * one as an update, and an edit to any other as having no effect. Without this list it says that the effect is unknown.
   */
  inPlaceFields?: readonly string[];

  /** Its drivers have `consoleLog`. Without this, `describe` does not connect to the cloud. */
  hasConsoleLog?: boolean;
  /** Called on every reconcile, so keep clients in `host.once`. It must not need the inputs of creation. */
  connect(context: MachineContext<Inputs>): Promise<MachineDriver<z.output<Spec>, Inputs>>;

  /** Read-only. Every instance that is tagged with the cluster's identity or, if asked, with any cluster's. */
  list(context: FleetContext, of?: { anyCluster: boolean }): Promise<Instance[]>;

  /**
   * Read-only. For an object that another manager has begun and given no provider ID yet: the ID of the instance
   * that its other records name, if any. With this, `cleanUp` also runs for such an object.
   */
  inheritedID?(object: ContractObject, objects: Context["objects"]): Promise<string | undefined>;

  /** Read-only. The engine publishes it in the status of the kind's templates. */
  capacity?(spec: z.output<Spec>, context: FleetContext): Promise<Capacity>;

  /**
   * Where no cloud controller gives Nodes their provider ID: whether this Node is the machine's. "perhaps" is for
   * weaker evidence, such as an address, and counts only where there is no better. The engine gives the ID to a Node
   * that has none and that no other machine has as good a claim to.
   */
  recognizesNode?(object: ContractObject, node: Node, infraCluster?: ContractObject): boolean | "perhaps";
}
