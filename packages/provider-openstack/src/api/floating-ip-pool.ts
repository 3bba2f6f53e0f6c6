import { defineKind, type ObjectOf } from "@ironherd/core/provider";
import * as z from "zod";
import { address, identityRef, neutronRef } from "./references.ts";

const addresses = z.array(z.string()).optional();

export const OpenStackFloatingIPPool = defineKind({
  group: "infrastructure.cluster.x-k8s.io",
  version: "v1alpha1",
  kind: "OpenStackFloatingIPPool",
  description: "Floating IPs for the machines whose floatingIPPoolRef names this pool.",
  spec: z.object({
    identityRef,
    floatingIPNetwork: neutronRef.optional().describe("The cloud's only external network unless set."),
    preAllocatedFloatingIPs: z
      .array(address)
      .optional()
      .describe("Yours. They are given out first, and never deleted."),
    maxIPs: z.int().optional().describe("No floating IP is made while this many are in use."),
    reclaimPolicy: z
      .enum(["Retain", "Delete"])
      .describe("Retain keeps a released floating IP for the next machine, until the pool is deleted."),
  }),
  status: z.looseObject({ claimedIPs: addresses, availableIPs: addresses }),
});

export type OpenStackFloatingIPPool = ObjectOf<typeof OpenStackFloatingIPPool>;
