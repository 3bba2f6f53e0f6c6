// An IAM policy by action alone, and EC2's DryRun, which moto honours for only some actions.

import type { Exchange } from "./exchange.ts";
import { Refusal } from "./query.ts";

/** Where a call needs other permissions than the one of its name. */
const NEEDS: Record<string, string[]> = {
  "sts:GetCallerIdentity": [],
  "s3:HeadBucket": ["s3:ListBucket"],
  "s3:GetBucket": ["s3:ListBucket"],
  "s3:HeadObject": ["s3:GetObject"],
  // The service makes the last two calls with the caller's credentials.
  "elasticloadbalancing:CreateLoadBalancer": [
    "elasticloadbalancing:CreateLoadBalancer",
    "ec2:DescribeAccountAttributes",
    "ec2:GetSecurityGroupsForVpc",
  ],
};

const DENIALS: Record<string, [code: string, status: number]> = {
  ec2: ["UnauthorizedOperation", 403],
  secretsmanager: ["AccessDeniedException", 400],
  ssm: ["AccessDeniedException", 400],
};

export const isDryRun = ({ service, params }: Exchange) => service === "ec2" && params.get("DryRun") === "true";

export class Permissions {
  readonly denied = new Set<string>();
  #allowed: readonly string[] | undefined;

  allowOnly(actions: readonly string[] | undefined): void {
    this.#allowed = actions;
  }

  check(exchange: Exchange): void {
    const { service, action, params } = exchange;
    const call = `${service}:${action}`;
    const passesRole = [...params.keys()].some((key) => key.startsWith("IamInstanceProfile."));
    const needed = [...(NEEDS[call] ?? [call]), ...(passesRole ? ["iam:PassRole"] : [])];
    const missing = needed.find((permission) => this.#allowed?.includes(permission) === false);
    if (missing) {
      this.denied.add(missing);
      const [code, status] = DENIALS[service] ?? ["AccessDenied", 403];
      throw new Refusal(code, `The caller is not authorized to perform ${missing}`, status);
    }
    if (isDryRun(exchange)) throw new Refusal("DryRunOperation", "The request would have succeeded", 412);
  }
}
