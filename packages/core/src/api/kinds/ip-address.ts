// Cluster API's contract between those who need an address and the pools that have them.

import * as z from "zod";
import { conditions } from "../conditions.ts";
import { ageColumn, conditionColumn, defineKind, type ObjectOf } from "../kind.ts";
import { IPAM_API } from "../meta.ts";
import { objectName, reference, text } from "../schema.ts";

const API = { group: IPAM_API, version: "v1beta2", convertsFrom: { v1beta1: [], v1alpha1: [] }, versionsAlike: true };

const poolColumn = { name: "Pool", jsonPath: ".spec.poolRef.name" };

export const IPAddressClaim = defineKind({
  ...API,
  kind: "IPAddressClaim",
  description: "Asks a pool for one address. The pool's controller answers in status.addressRef.",
  spec: z.object({ clusterName: text.optional(), poolRef: reference }),
  status: z.object({
    addressRef: z.object({ name: z.string().optional() }).optional(),
    conditions: conditions.optional(),
  }),
  immutable: ["poolRef.kind", "poolRef.name"],
  columns: [poolColumn, conditionColumn("Ready", "Ready"), ageColumn],
});

export type IPAddressClaim = ObjectOf<typeof IPAddressClaim>;

export const IPAddress = defineKind({
  ...API,
  kind: "IPAddress",
  description: "An address that a pool has given to an IPAddressClaim.",
  spec: z.object({
    address: text,
    prefix: z.int().min(0).max(128),
    gateway: text.optional(),
    claimRef: z.object({ name: objectName }),
    poolRef: reference,
  }),
  immutable: ["address"],
  columns: [{ name: "Address", jsonPath: ".spec.address" }, poolColumn, ageColumn],
});

export type IPAddress = ObjectOf<typeof IPAddress>;
