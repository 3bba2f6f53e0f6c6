// Pieces that several kinds share.

import type { Problem } from "@ironherd/core/provider";
import * as z from "zod";

export const text = z.string().min(1).max(1_024);

export const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/, "must be the name of an object in the same namespace");

/** Its CRD requires no name, because an empty reference counts as none. */
export const localReference = z.object({ name: objectName, namespace: z.string().optional() }).meta({ required: [] });
export type LocalReference = z.infer<typeof localReference>;

export const macAddress = z
  .string()
  .regex(/^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$/, "must be a MAC address such as 52:54:00:12:34:56");

export const imageUrl = z.string().min(1).max(2_048);
export const imageFormat = z.enum(["raw", "qcow2", "vdi", "vmdk", "live-iso"]);
export const cleaningMode = z.enum(["metadata", "disabled"]);

export const customDeploy = z
  .object({ method: text })
  .describe(
    "To the built-in driver: an installer that runs once, from the ISO if there is one, else from the network.",
  );

export function foreignReferences(
  namespace: string | undefined,
  references: Record<string, LocalReference | undefined>,
): Problem[] {
  return Object.entries(references)
    .filter(([, reference]) => reference?.namespace && reference.namespace !== namespace)
    .map(([field]) => ({ path: ["spec", field, "namespace"], message: `must be ${namespace}` }));
}

/** For a conversion, whose input may be anything. What is malformed is left for validation to refuse. */
export const ofMapping = (change: (fields: Record<string, unknown>) => unknown) => (value: unknown) =>
  typeof value === "object" && value !== null && !Array.isArray(value)
    ? change(value as Record<string, unknown>)
    : value;
