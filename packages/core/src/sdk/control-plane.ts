import type * as z from "zod";
import type { Fields } from "../api/json.ts";
import type { Kind } from "../api/kind.ts";
import type { Machine } from "../api/kinds/machine.ts";
import type { GroupKind, StringMap } from "../api/object.ts";
import type { ClusterFacts } from "../reconciler/pause.ts";
import type { Clock } from "../runtime/clock.ts";
import type { EventInput } from "../runtime/events.ts";
import type { Context } from "./context.ts";
import type { ControlPlaneContract, ForecastInput } from "./forecast.ts";
import type { ControlPlane } from "./kinds/control-plane.ts";
import type { CloudFacts } from "./platform.ts";
import type { Workload } from "./workload.ts";

export interface NewMachine {
  failureDomain?: string;
  annotations?: StringMap;
  /** The Machine names an object of this kind and of its own name, which the provider then creates. */
  bootstrap: GroupKind;
  /** Used in place of the control plane's spec while that is refused. */
  spec?: ControlPlane["spec"];
}

export interface ControlPlaneContext extends Context {
  object: ControlPlane;
  cluster: ClusterFacts;
  /** Oldest first, with those that are being deleted. */
  machines: Machine[];
  /** The cluster's other Machines, as the store has them now. */
  workers: () => Promise<Machine[]>;
  /** Reads an object of any kind in its namespace, such as a Machine's InfraMachine, as `forecast` does. */
  read: ForecastInput["read"];
  /** The failure domains that the infrastructure offers to a control plane. */
  failureDomains: string[];
  workload: Exclude<Workload, { state: "connecting" }>;
  /** Why no Machine may be created now, if there is a reason. Then none should be deleted to make room. */
  obstacle: string | undefined;
  /** The same for a Machine that is made from another spec, which the provider has validated. */
  obstacleFor: (spec: ControlPlane["spec"]) => Promise<string | undefined>;
  clock: Clock;
  /** As in a bootstrap provider's context. */
  cloud: () => Promise<CloudFacts | undefined>;
  /**
   * Rejects with a conflict if the store has other Machines than `machines`. Call it before a step that cannot be
   * undone. `createMachine` and the deletion of a Machine call it themselves.
   */
  confirmMachines: () => Promise<void>;
  /** The Machine has the hook, and gets its infrastructure from the template. */
  createMachine: (machine: NewMachine) => Promise<Machine>;
  /** Writes the provider's own status fields at once, before a step that must be remembered after a crash. */
  record: (status: Fields) => Promise<void>;
  event: (input: EventInput) => Promise<void>;
}

export interface ControlPlaneReport {
  /** The API server has answered. Once true, it stays so. */
  initialized: boolean;
  /** Why the control plane cannot serve. Absent while it can. */
  unavailable?: string;
  /** The reason for replacing each outdated Machine, by name. */
  outdated: ReadonlyMap<string, string>;
  /** Why the spec, though valid by itself, cannot be applied to the Machines that exist. */
  refusal?: string;
  /** What the next step waits for. */
  waitingFor?: string;
  /** When to reconcile again even though nothing that was read has changed. */
  againInMs?: number;
}

/** For a control plane of Machines. The engine owns pause, in-place changes, the status and the final deletion. */
export interface ControlPlaneActuator<Spec extends z.ZodType = z.ZodType> extends ControlPlaneContract {
  /** Made with `defineControlPlane`. */
  kind: Kind<Spec>;
  finalizer: string;
  /** A pre-terminate hook that every Machine gets. The provider removes it when a deleted Machine may go. */
  hook: string;

  /** Takes the next step. It can be interrupted anywhere. */
  reconcile(spec: z.output<Spec>, context: ControlPlaneContext): Promise<ControlPlaneReport>;
}

export const isActuator = (contract: ControlPlaneContract | undefined): contract is ControlPlaneActuator =>
  contract !== undefined && "reconcile" in contract;
