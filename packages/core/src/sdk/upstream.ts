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
