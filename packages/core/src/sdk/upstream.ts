import { Lease } from "../api/kinds/builtin.ts";
import type { ReconcileContext } from "../runtime/controller.ts";

/** A Go provider that this one replaces. */
export interface Counterpart {
  /** As clusterctl calls it: "aws". */
  name: string;
  type: "CoreProvider" | "BootstrapProvider" | "ControlPlaneProvider" | "InfrastructureProvider";
  /** The release whose API this one follows. clusterctl moves only to an equal or later one. */
  version: string;
  /** The name of its manager's Lease. No manager with this provider runs while that is held. */
  lease: string;
}

export const CORE_COUNTERPART: Counterpart = {
  name: "cluster-api",
  type: "CoreProvider",
  version: "v1.14.0",
  lease: "controller-leader-election-capi",
};

/** Checks the renewal time too, because Go managers stay named as a Lease's holder after they stop. */
export const isFresh = ({ spec }: Lease, now: number) =>
  Boolean(spec?.holderIdentity) && Date.parse(spec?.renewTime ?? "") + (spec?.leaseDurationSeconds ?? 15) * 1_000 > now;

/** For a controller that stands back while a Go controller of the same kinds holds the Lease of this name. */
export async function isGoControllerRunning({ objects, clock }: ReconcileContext, lease: string): Promise<boolean> {
  const leases = await objects.fetchAll(Lease, { name: lease });
  return leases.some((one) => isFresh(one, clock.now()));
}
