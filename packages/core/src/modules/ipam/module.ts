// Cluster API's address claims, and the pools that core has for them.

import type { Reference } from "../../api/kind.ts";
import { IPAddress, IPAddressClaim } from "../../api/kinds/ip-address.ts";
import { reference } from "../../api/schema.ts";
import { kindOf } from "../../reconciler/read.ts";
import { defineHooks, type Module } from "../../sdk/hooks.ts";
import { addressClaimController } from "./claim-controller.ts";
import { GlobalInClusterIPPool, IN_CLUSTER_SOURCES, InClusterIPPool } from "./in-cluster-pool.ts";
import { addressPoolController } from "./pool-controller.ts";

function references({ spec }: IPAddressClaim | IPAddress): Reference[] {
  const ref = reference.safeParse(spec?.poolRef).data;
  return ref ? [{ ...kindOf(ref), name: ref.name, path: ["spec", "poolRef"], mayComeLater: true }] : [];
}

export const ipamModule: Module = {
  kinds: [IPAddressClaim, IPAddress, InClusterIPPool, GlobalInClusterIPPool],
  hooks: [
    defineHooks(IPAddressClaim, { references, move: { withNamespace: true } }),
    defineHooks(IPAddress, { references }),
    defineHooks(InClusterIPPool, { move: { withNamespace: true, indivisible: true } }),
    defineHooks(GlobalInClusterIPPool, { move: { indivisible: true } }),
  ],
};

export const ipamControllers = () =>
  IN_CLUSTER_SOURCES.flatMap((source) => [addressPoolController(source), addressClaimController(source)]);
