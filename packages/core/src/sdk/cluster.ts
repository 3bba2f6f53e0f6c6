import type * as z from "zod";
import type { ContractObject, Endpoint } from "../api/contract.ts";
import type { Fields } from "../api/json.ts";
import type { Kind } from "../api/kind.ts";
import type { FailureDomain } from "../api/schema.ts";
import type { Store } from "../store/store.ts";
import type { Context, ProviderEnvironment, Timing } from "./context.ts";
import type { InfrastructureChange, InfrastructureEdit } from "./infrastructure.ts";
import type { FleetContext } from "./machine.ts";

export interface ClusterContext extends Context {
  /** The value of the ownership tag on everything that is made for this object. It also seeds idempotency keys. */
  identity: string;
  /** As stored, so its spec may be invalid. */
  object: ContractObject;
}

export interface ClusterProgress {
  /** What is not ready yet, as a message for the user. Absent when everything is ready. */
  waitingFor?: string;
  endpoint?: Endpoint;
  failureDomains?: FailureDomain[];
  /** The provider's own fields, such as the IDs of what it made: merged into the spec and the status. */
  spec?: Fields;
  status?: Fields;
}

/** Acts on one cluster's infrastructure during one reconcile. */
export interface ClusterDriver<Spec = unknown> extends Timing {
  /** The account and region that the credentials lead to. Nothing counts as gone while it differs from the record. */
  account: string;
  /**
   * Every create goes through `Creates`. A deletion then waits for searches to settle only where one is in doubt,
   * and the account is binding only from the first create or the first `ensure` that resolves.
   */
  recordsCreates?: boolean;

  /** Read-only. Names whatever exists under the identity. */
  observe(creates: Creates): Promise<string[]>;

  /** Creates what is missing and corrects drift. It finds resources by identity, so it can be interrupted anywhere. */
  ensure(spec: Spec, creates: Creates): Promise<ClusterProgress>;

  /**
   * Removes what can go now. Repeated until `observe` finds nothing, and only once no Machine is left.
   * It may resolve with what blocks the deletion.
   */
  delete(creates: Creates): Promise<{ waitingFor?: string } | void>;
}

/** Something in a cloud that carries a cluster's or a machine's identity. */
export interface TaggedResource {
  /** A name that the user can look up: "NAT gateway nat-0a1b". */
  name: string;
  identity: string;
}

/** Only `list` is ever called for infrastructure that is annotated `cluster.x-k8s.io/managed-by`. */
export interface ClusterActuator<Spec extends z.ZodType = z.ZodType> {
  kind: Kind<Spec>;

  /**
   * Fields of the spec, by dotted path, in which `ensure` records IDs. Once the object is provisioned, the engine
   * puts back any of them that a write removes.
   */
  recordedFields?: readonly string[];

  /** Called on every reconcile, so keep clients in `host.once`. */
  connect(context: ClusterContext): Promise<ClusterDriver<z.output<Spec>>>;

  /**
   * For `plan`: what `ensure` will create, change and delete. It has no credentials and calls nothing, so it describes
   * both specs and returns `changesBetween` them. Without it, `plan` says that the effect is unknown.
   */
  plan?(edit: InfrastructureEdit<z.output<Spec>>): Promise<InfrastructureChange[]> | InfrastructureChange[];
  /** Read-only, for `orphans`. The account's resources with any cluster's or machine's identity, except instances. */
  list?(context: FleetContext): Promise<TaggedResource[]>;

  /** For a provisioned cluster that has no API server: where its Nodes are, in place of the kubeconfig Secret. */
  openWorkload?(object: ContractObject, host: ProviderEnvironment): Promise<Store>;
}

/** For clouds whose searches lag behind their creates. A key names one thing of the cluster: "vpc", "nat/zone-a". */
export interface Creates {
  /**
   * Records the create, and then sends it. Resolves with undefined, having sent nothing, while an earlier one
   * under this key may have made something that searches do not show yet. `token` is an idempotency key, which
   * stays the same until the cloud has answered.
   */
  send<T extends object>(key: string, create: (token: string) => Promise<T>): Promise<T | undefined>;
  /** A create under this key, or under any, was sent a short while ago or never got an answer. */
  pending(key?: string): boolean;
  /** What was made under this key has been deleted, so no search needs to wait for it. */
  undone(key: string): void;
}
