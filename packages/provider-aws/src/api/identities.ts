import { defineKind, labelSelector } from "@ironherd/core/provider";
import * as z from "zod";
import { GROUP, name, optionalText } from "./fields.ts";

const KINDS = ["AWSClusterControllerIdentity", "AWSClusterRoleIdentity", "AWSClusterStaticIdentity"] as const;

export const identityRef = z.object({ kind: z.enum([...KINDS, "Secret"]), name });
export type IdentityRef = z.infer<typeof identityRef>;

export const DEFAULT_IDENTITY: IdentityRef = { kind: "AWSClusterControllerIdentity", name: "default" };

const allowedNamespaces = z
  .object({ list: z.array(name).nullish(), selector: labelSelector.optional() })
  .nullish()
  .describe("The namespaces that may use it. Empty allows all, and absent allows none.");

export type AllowedNamespaces = z.infer<typeof allowedNamespaces>;

const common = { group: GROUP, version: "v1beta2", namespaced: false };

export const AWSClusterControllerIdentity = defineKind({
  ...common,
  kind: "AWSClusterControllerIdentity",
  shortNames: ["awsci"],
  description: "Limits who may use the manager's own AWS credentials. While there is none, every namespace may.",
  spec: z.object({ allowedNamespaces }),
  check: ({ metadata }) =>
    metadata.name === DEFAULT_IDENTITY.name ? [] : [{ path: ["metadata", "name"], message: "must be default" }],
});

export const AWSClusterStaticIdentity = defineKind({
  ...common,
  kind: "AWSClusterStaticIdentity",
  shortNames: ["awssi"],
  description: "AWS access keys that several namespaces may share.",
  spec: z.object({
    allowedNamespaces,
    secretRef: name.describe("A Secret with AccessKeyID, SecretAccessKey and perhaps SessionToken."),
  }),
});

export const AWSClusterRoleIdentity = defineKind({
  ...common,
  kind: "AWSClusterRoleIdentity",
  shortNames: ["awsri"],
  description: "An IAM role, assumed with the credentials of another identity.",
  spec: z.object({
    allowedNamespaces,
    roleARN: z.string().regex(/^arn:[^:]+:iam::\d+:role\/.+$/, "must be the ARN of a role"),
    sourceIdentityRef: z
      .object({ kind: z.enum(KINDS), name })
      .optional()
      .describe("The manager's own credentials unless set."),
    externalID: optionalText,
    sessionName: optionalText,
    durationSeconds: z.int().min(900).max(43_200).optional(),
    inlinePolicy: optionalText,
    policyARNs: z.array(z.string()).optional(),
  }),
});

/** Upstream's controller looks in its own namespace, which is where the Secrets of those who ran it are. */
export const secretNamespaceOf = ({ metadata }: { metadata: { annotations?: Record<string, string> } }) =>
  metadata.annotations?.["ironherd.io/secret-namespace"] ?? "capa-system";
