import type { Difference } from "../api/differences.ts";
import type { DraftMeta } from "../api/object.ts";

/** An object that should exist because another one does. */
export interface Desired {
  /** Its labels and annotations are added to the stored ones, and null removes an annotation. */
  object: {
    apiVersion: string;
    kind: string;
    metadata: Omit<DraftMeta, "annotations"> & { annotations?: Record<string, string | null> };
    [field: string]: unknown;
  };
  /** The fields that are kept exactly as desired, by dotted path: the spec unless set. Others are only created. */
  owns?: readonly string[];
  /** Fields among those that others own, such as autoscaled replicas. A stored value stays. */
  preserves?: readonly string[];
  /** In place of `owns`: it is merged as by `kubectl apply`, so the fields that others have set stay. */
  merges?: boolean;
  /** Why it must not be written yet, such as an unfinished control-plane upgrade. */
  heldBy?: string;
  /** Fields that are written to a stored object in spite of `heldBy`, if they are desired. */
  whileHeld?: readonly string[];
  /** Why its Machines are replaced, in the fields of the object that the user wrote. */
  causes?: Difference[];
}
