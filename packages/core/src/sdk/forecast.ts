import type { Difference } from "../api/differences.ts";
import type { Kind } from "../api/kind.ts";
import type { Machine } from "../api/kinds/machine.ts";
import type { GroupKind, Manifest } from "../api/object.ts";

/** Machines that meet the same fate for the same reasons. */
export interface MachineChange {
  action: "replace" | "update" | "delete";
  machines: string[];
  causes: Difference[];
}

/** What will happen to one group of Machines. */
export interface Forecast {
  /** New Machines, not counting those that replace others. */
  create: number;
  changes: MachineChange[];
  /** The most Machines that there will be at any moment. */
  peak: number;
  /** What the numbers do not say, such as why nothing will happen yet. */
  notes?: string[];
}

export interface ForecastInput {
  /** As it will be once the manifests are applied. It has passed validation. */
  controlPlane: Manifest;
  /** Its Machines as they are now, in order of name. */
  machines: readonly Machine[];
  /** Any object of its namespace, as it will be. */
  read(kind: GroupKind, name: string): Promise<Manifest | undefined>;
  now: number;
}

/** A control plane runs its own controller. This lets `plan` ask what that controller would do. */
export interface ControlPlaneContract {
  kind: Kind;
  /** Writes nothing, calls no cloud or cluster, and rests on the controller's own decisions. */
  forecast(input: ForecastInput): Promise<Forecast>;
}
