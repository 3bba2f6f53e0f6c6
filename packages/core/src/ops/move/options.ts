import type { ObjectRef } from "../../api/object.ts";
import type { EngineOptions } from "../../manager/engine.ts";

export interface PlannedObject extends ObjectRef {
  apiVersion: string;
  kind: string;
  /** "copy": the object also stays at the source. "leave": it is related to what moves, but stays. */
  action: "move" | "copy" | "leave";
  reason: string;
}

export interface MoveReport {
  clusters: string[];
  /** Empty where an earlier run had already copied everything, or had finished. */
  objects: PlannedObject[];
  warnings: string[];
  /** This run continues an earlier one that was interrupted. */
  resumed: boolean;
  /** In a restore that activates: how the backup differs from the cloud. */
  differences?: string[];
}

export interface Undone {
  /** Whether there was an unfinished command to undo. */
  found: boolean;
  warnings: string[];
}

export interface MoveProgress {
  step: "wait" | "pause" | "copy" | "verify" | "commit" | "release" | "resume" | "unpause" | "discard";
  /** Counts objects, in the steps that process them one by one. */
  done?: number;
  total?: number;
  waitingFor?: string[];
}

export interface MoveOptions extends Omit<EngineOptions, "store" | "clusters" | "namespace"> {
  /** Cluster names. The default is every cluster of the namespace. */
  clusters?: readonly string[];
  /** Check and plan, and change nothing. */
  dryRun?: boolean;
  /** How long to wait for the source to become quiescent. The default is no limit. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Called once the checks have passed, before the first change. */
  onPlan?: (report: MoveReport) => void;
  onProgress?: (progress: MoveProgress) => void;
}
