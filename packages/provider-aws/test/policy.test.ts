import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const read = (...path) => readFileSync(join(import.meta.dirname, "..", ...path), "utf8");

const { Statement } = JSON.parse(read("assets/iam-policy.json"));

/** Where a call needs other permissions than the one of its name. */
const PERMISSIONS = {
  "sts:GetCallerIdentity": [],
  "ec2:RunInstances": ["ec2:RunInstances", "iam:PassRole", "iam:CreateServiceLinkedRole"],
  "elasticloadbalancing:CreateLoadBalancer": [
    "elasticloadbalancing:CreateLoadBalancer",
    "ec2:DescribeAccountAttributes",
    "ec2:GetSecurityGroupsForVpc",
  ],
  "s3:HeadBucket": ["s3:ListBucket"],
  "secretsmanager:CreateSecret": ["secretsmanager:CreateSecret", "secretsmanager:TagResource"],
  "ssm:PutParameter": ["ssm:PutParameter", "ssm:AddTagsToResource"],
  // Without the second, S3 answers 403 for a key that does not exist.
  "s3:HeadObject": ["s3:GetObject", "s3:ListBucket"],
  "s3:DeleteObject": ["s3:DeleteObject", "s3:DeleteObjectVersion"],
};

test("the IAM policy allows every call that the code makes, and nothing else", () => {
  const files = readdirSync(join(import.meta.dirname, "../src"), { recursive: true }).filter((name) =>
    name.endsWith(".ts"),
  );
  const source = files.map((name) => read("src", name)).join("\n");
  const calls = [...source.matchAll(/\.(autoscaling|ec2|elb|elbv2|s3|secretsmanager|ssm|sts)\(\s*([^,]+),/g)];
  const needed = calls
    .map(([, service, action]) => `${service.replace(/^elb.*/, "elasticloadbalancing")}:${JSON.parse(action)}`)
    .flatMap((call) => PERMISSIONS[call] ?? call);
  expect(Statement.flatMap(({ Action }) => Action).sort()).toEqual([...new Set(needed)].sort());
});

test("the manual says what each of its statements is for", () => {
  const manual = read("../../docs/aws.md");
  expect(Statement.map(({ Sid }) => Sid).filter((name) => !manual.includes(`| \`${name}\``))).toEqual([]);
});
