// What several of the kinds have in common.

import * as z from "zod";

export const GROUP = "infrastructure.cluster.x-k8s.io";

export const name = z.string().min(1).max(255);
/** Upstream writes an empty string where it has nothing to say. */
export const optionalText = z.string().max(2_048).optional();
export const tags = z.record(z.string().min(1).max(128), z.string().max(256));
export const region = z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, "must be a region such as eu-west-1");
export const keyName = z.string().max(255).optional();
export const toggle = z.enum(["enabled", "disabled"]).optional();

export const GROUP_ROLES = ["bastion", "apiserver-lb", "lb", "controlplane", "node"] as const;
export type GroupRole = (typeof GROUP_ROLES)[number];

export const groupOverrides = z
  .record(z.string(), name)
  .refine(
    (overrides) => Object.keys(overrides).every((role) => GROUP_ROLES.includes(role as GroupRole)),
    `can have only the keys ${GROUP_ROLES.join(", ")}`,
  )
  .optional()
  .describe("Security groups of your own, by role. They are never changed or deleted.");

export const IMAGE_PLACEHOLDER = /\{\{\s*\.(BaseOS|K8sVersion)\s*\}\}/g;

export const imageLookup = {
  imageLookupFormat: z
    .string()
    .refine(
      (format) => !format.replaceAll(IMAGE_PLACEHOLDER, "").includes("{{"),
      "can hold no placeholder but {{.BaseOS}} and {{.K8sVersion}}",
    )
    .optional()
    .describe("The name of the image to look for, with * and ? as wildcards."),
  imageLookupOrg: optionalText.describe("The account that owns the image."),
  imageLookupBaseOS: optionalText.describe("What {{.BaseOS}} stands for."),
};
