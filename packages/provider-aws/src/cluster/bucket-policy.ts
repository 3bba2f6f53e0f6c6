// The policy of the bucket for Ignition data. Pure.

import type { ClusterScope } from "./scope.ts";

type OneOrMore = string | string[];

interface Statement {
  Effect: string;
  Principal?: string | Record<string, OneOrMore>;
  Action?: OneOrMore;
  Resource?: OneOrMore;
  Condition?: object;
}

export interface Policy {
  Version?: string;
  Statement?: Statement | Statement[];
}

export function policyFor({ aws: { partition, accountID }, spec: { s3Bucket } }: ClusterScope): Policy {
  const objects = (pattern: string) => `arn:${partition}:s3:::${s3Bucket!.name}/${pattern}`;
  const readers = (folder: string, roles: (string | undefined)[] = []) =>
    (s3Bucket!.presignedURLDuration ? [] : roles).filter(Boolean).map((role) => ({
      Effect: "Allow",
      Principal: { AWS: `arn:${partition}:iam::${accountID}:role/${role}` },
      Action: "s3:GetObject",
      Resource: objects(`${folder}/*`),
    }));
  const inTheClear = { Bool: { "aws:SecureTransport": "false" } };
  return {
    Version: "2012-10-17",
    Statement: [
      { Effect: "Deny", Principal: "*", Action: "s3:*", Resource: objects("*"), Condition: inTheClear },
      ...readers("control-plane", [s3Bucket!.controlPlaneIAMInstanceProfile]),
      ...readers("node", s3Bucket!.nodesIAMInstanceProfiles),
    ],
  };
}

/** Equal for policies that differ only in spelling, or in upstream's statements for machine pools. */
export function meaningOf({ Statement = [] }: Policy): string {
  const grants = [Statement].flat().map(({ Effect, Principal = {}, Action, Resource, Condition = {} }) => {
    const principals = typeof Principal === "string" ? Principal : Object.values(Principal);
    return [Effect, JSON.stringify(Condition).replaceAll('"', ""), principals, Action, Resource].join(" ");
  });
  return [...new Set(grants.filter((grant) => !grant.endsWith("/machine-pool/*")))].toSorted().join("\n");
}
