import {
  celHas,
  type Condition,
  type ContractObject,
  declaredSpec,
  defineInfraCluster,
  isExternallyManaged,
  parseDuration,
  type Problem,
} from "@ironherd/core/provider";
import * as z from "zod";
import { type GroupRole, imageLookup, keyName, name, optionalText, region, tags } from "./fields.ts";
import { DEFAULT_IDENTITY, identityRef } from "./identities.ts";
import { blocks, ingressRules, isInRegularZone, network, subnetIDOf } from "./network.ts";

const healthCheck = z.object({
  intervalSeconds: z.int().min(5).max(300).optional(),
  timeoutSeconds: z.int().min(2).max(120).optional(),
  thresholdCount: z.int().min(2).max(10).optional(),
  unhealthyThresholdCount: z.int().min(2).max(10).optional(),
});

const targetGroupIPType = z.enum(["ipv4", "ipv6"]).optional();

const listener = z.object({
  port: z.int().min(1).max(65_535),
  protocol: z.enum(["TCP"]).optional(),
  targetGroupIPType,
  healthCheck: healthCheck
    .extend({ protocol: z.enum(["TCP", "HTTP", "HTTPS"]).optional(), port: optionalText, path: optionalText })
    .optional(),
});

const loadBalancer = z.object({
  loadBalancerType: z.enum(["nlb", "classic", "disabled"]).optional().describe("nlb unless set."),
  name: z
    .string()
    .regex(/^[A-Za-z0-9]([-A-Za-z0-9]{0,30}[A-Za-z0-9])?$/, "must be at most 32 letters, digits and inner hyphens")
    .optional()
    .describe("One of this name that exists is used as it is, and only its members are changed."),
  scheme: z.enum(["internet-facing", "internal"]).optional(),
  subnets: z.array(name).optional(),
  crossZoneLoadBalancing: z.boolean().optional(),
  preserveClientIP: z.boolean().optional(),
  targetGroupIPType,
  healthCheckProtocol: z.enum(["TCP", "SSL", "HTTP", "HTTPS"]).optional(),
  healthCheck: healthCheck.optional(),
  additionalListeners: z.array(listener).optional(),
  additionalSecurityGroups: z.array(name).optional(),
  ingressRules: ingressRules.describe("Who may reach it besides the cluster itself. Everyone unless set."),
  dnsResolutionCheck: z
    .enum(["None", "Enabled"])
    .optional()
    .describe("With either, the cluster waits until AWS calls the balancer active."),
  disableHostsRewrite: z.boolean().optional().describe("It has no effect, as with the Go provider."),
});

export type LoadBalancerSpec = z.infer<typeof loadBalancer>;

const clusterSpec = z.object({
  region,
  partition: optionalText.describe("It follows from the region."),
  identityRef: identityRef.optional().describe("The manager's own credentials unless set."),
  sshKeyName: keyName.describe("For the bastion, and for machines that name no key."),
  additionalTags: tags.optional().describe("For everything that is made for the cluster."),
  ...imageLookup,
  network: network.optional(),
  controlPlaneLoadBalancer: loadBalancer.optional(),
  bastion: z
    .object({
      enabled: z.boolean().optional(),
      allowedCIDRBlocks: blocks.describe("Everyone unless set."),
      disableIngressRules: z.boolean().optional(),
      instanceType: optionalText,
      ami: optionalText.describe("The newest Ubuntu 24.04 unless set."),
    })
    .optional(),
  s3Bucket: z
    .object({
      name: z.string().regex(/^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/, "must be the name of an S3 bucket"),
      controlPlaneIAMInstanceProfile: optionalText.describe("The role that may read the control plane's data."),
      nodesIAMInstanceProfiles: z.array(name).optional().describe("The roles that may read the workers' data."),
      bestEffortDeleteObjects: z.boolean().optional().describe("Goes on where deleting an object is denied."),
      presignedURLDuration: z
        .string()
        .refine(
          (text) => (parseDuration(text) ?? 0) >= 1_000 && parseDuration(text)! <= 168 * 3_600_000,
          "must be a duration from 1s to 168h",
        )
        .optional()
        .describe("Machines fetch their data by a URL that is valid for this long, and need no role for it."),
    })
    .optional()
    .describe("Holds Ignition data until its machine has joined."),
  secondaryControlPlaneLoadBalancer: loadBalancer
    .optional()
    .describe("A network balancer of the other scheme. The endpoint stays that of the first."),
});

export type AWSClusterSpec = z.infer<typeof clusterSpec>;

export interface BalancerStatus {
  name?: string;
  /** A classic one has none. */
  arn?: string;
  dnsName?: string;
  scheme?: string;
  loadBalancerType?: string;
  subnetIds?: string[];
  availabilityZones?: string[];
}

export interface AWSClusterStatus {
  networkStatus?: {
    securityGroups?: Partial<Record<GroupRole, { id?: string; name?: string }>>;
    apiServerElb?: BalancerStatus;
    secondaryAPIServerELB?: BalancerStatus;
    natGatewaysIPs?: string[];
  };
  bastion?: { id?: string };
  conditions?: Condition[];
}

/** AWS takes it for a VPC or a subnet. */
const isUsableBlock = (block: string) => z.cidrv4().safeParse(block).success && /\/(1[6-9]|2[0-8])$/.test(block);
const BLOCK_RULE = "must be an IPv4 block between /16 and /28, such as 10.0.0.0/16";

function* networkProblems({ network: { vpc, subnets = [] } = {} }: AWSClusterSpec): Generator<Problem> {
  const at = (message: string, ...path: Problem["path"]) => ({ path: ["spec", "network", ...path], message });
  if (vpc?.cidrBlock && !isUsableBlock(vpc.cidrBlock)) yield at(BLOCK_RULE, "vpc", "cidrBlock");
  for (const [index, subnet] of subnets.entries()) {
    const { id, cidrBlock = "", availabilityZone } = subnet;
    if (subnets.findIndex((other) => other.id === id) < index) yield at("is listed twice", "subnets", index, "id");
    if (subnetIDOf(subnet)) {
      if (!vpc?.id) yield at("names a subnet that exists, so network.vpc.id is required", "subnets", index);
      continue;
    }
    if (!isUsableBlock(cidrBlock)) yield at(BLOCK_RULE, "subnets", index, "cidrBlock");
    if (!availabilityZone) yield at("is required", "subnets", index, "availabilityZone");
    if (!isInRegularZone(subnet))
      yield at("is not implemented by Ironherd for a subnet that it makes", "subnets", index, "zoneType");
  }
}

function* balancerProblems({ controlPlaneLoadBalancer: balancer = {} }: AWSClusterSpec): Generator<Problem> {
  const at = (field: string, message: string) => ({ path: ["spec", "controlPlaneLoadBalancer", field], message });
  if (balancer.loadBalancerType === "classic") {
    const { additionalListeners, preserveClientIP, targetGroupIPType: family } = balancer;
    const asked = { additionalListeners: additionalListeners?.length, preserveClientIP, targetGroupIPType: family };
    for (const [field, value] of Object.entries(asked)) if (value) yield at(field, "needs loadBalancerType nlb");
  } else if (balancer.healthCheckProtocol === "SSL") {
    yield at("healthCheckProtocol", "can be SSL only with loadBalancerType classic");
  }
}

function* secondaryProblems({
  controlPlaneLoadBalancer: first = {},
  secondaryControlPlaneLoadBalancer: second,
}: AWSClusterSpec): Generator<Problem> {
  if (!second) return;
  const at = (field: string, message: string) => ({
    path: ["spec", "secondaryControlPlaneLoadBalancer", field],
    message,
  });
  if (!second.name || second.name === first.name)
    yield at("name", "is required, and must differ from controlPlaneLoadBalancer's");
  if ((second.scheme ?? "internet-facing") === (first.scheme ?? "internet-facing"))
    yield at("scheme", "must differ from controlPlaneLoadBalancer's");
  if ((second.loadBalancerType ?? "nlb") !== "nlb") yield at("loadBalancerType", "must be nlb");
}

type Stored = { spec: AWSClusterSpec };

/** Upstream's webhook writes this identity into a spec that names none. */
const wasNotTheManager = {
  cel: `oldSelf.spec.identityRef.kind != '${DEFAULT_IDENTITY.kind}'`,
  test: ({ spec }: Stored) => spec.identityRef?.kind !== DEFAULT_IDENTITY.kind,
};

const celBalancerType = (root: string) =>
  `(has(${root}.spec.controlPlaneLoadBalancer) && has(${root}.spec.controlPlaneLoadBalancer.loadBalancerType) ? ${root}.spec.controlPlaneLoadBalancer.loadBalancerType : '')`;

/** Without a type, a balancer that exists stays as it is. So leaving the type out, or spelling it out, changes nothing. */
const otherBalancerType = {
  cel: `'disabled' in [${celBalancerType("oldSelf")}, ${celBalancerType("self")}] || !('' in [${celBalancerType("oldSelf")}, ${celBalancerType("self")}])`,
  test(before: Stored, after: Stored) {
    const types = [before, after].map(({ spec }) => spec.controlPlaneLoadBalancer?.loadBalancerType);
    return types.includes("disabled") || !types.includes(undefined);
  },
};

const GENERATED_NAME = "^[0-9a-f]{28}-k8s$";

/** The engine fills in a name that it has generated, and an apply may drop it. */
const isNotGeneratedName = {
  cel: ["oldSelf", "self"]
    .map((root) => `${root}.spec.controlPlaneLoadBalancer.name`)
    .map((path) => `(${celHas(path)} && !${path}.matches('${GENERATED_NAME}'))`)
    .join(" || "),
  test: (...objects: Stored[]) =>
    objects.some(({ spec }) => spec.controlPlaneLoadBalancer?.name?.match(GENERATED_NAME) === null),
};

export const AWSCluster = defineInfraCluster({
  version: "v1beta2",
  contract: "v1beta1",
  kind: "AWSCluster",
  shortNames: ["awsc"],
  description: "The region, network and load balancer of a cluster.",
  spec: clusterSpec,
  status: { networkStatus: z.unknown().optional(), bastion: z.unknown().optional() },
  immutable: ["region", "s3Bucket.name"],
  // The IDs that the engine fills in may be dropped, as it finds them again.
  transitions: [
    { field: "controlPlaneEndpoint.host", edits: ["change"], default: "" },
    { field: "controlPlaneEndpoint.port", edits: ["change"], default: 0 },
    { field: "network.vpc.id", edits: ["change"] },
    { field: "identityRef", edits: ["remove"], when: [wasNotTheManager], message: "cannot be removed" },
    { field: "controlPlaneLoadBalancer.name", when: [isNotGeneratedName] },
    { field: "controlPlaneLoadBalancer.scheme", default: "internet-facing" },
    {
      field: "secondaryControlPlaneLoadBalancer.name",
      edits: ["change", "remove"],
      message: "cannot be changed or removed",
    },
    { field: "controlPlaneLoadBalancer.targetGroupIPType", edits: ["change"] },
    { field: "controlPlaneLoadBalancer.loadBalancerType", when: [otherBalancerType] },
  ],
  columns: [
    { name: "Region", jsonPath: ".spec.region" },
    { name: "VPC", jsonPath: ".spec.network.vpc.id" },
    { name: "Endpoint", jsonPath: ".spec.controlPlaneEndpoint.host", wide: true },
    { name: "Bastion IP", jsonPath: ".status.bastion.publicIp", wide: true },
  ],
  // On infrastructure that someone else manages, the fields describe it and ask for nothing.
  check: (object) =>
    isExternallyManaged(object)
      ? []
      : [...networkProblems(object.spec), ...balancerProblems(object.spec), ...secondaryProblems(object.spec)],
});

/** An AWSCluster as it is stored, so not validated. */
export interface StoredCluster {
  spec: AWSClusterSpec;
  status: AWSClusterStatus;
  /** Its groups and its balancer are the engine's work. */
  managed: boolean;
}

export function storedCluster(object: ContractObject | undefined): StoredCluster | undefined {
  if (object?.kind !== AWSCluster.kind || !object.spec) return undefined;
  const status = (object.status ?? {}) as AWSClusterStatus;
  return { spec: declaredSpec(AWSCluster, object) as AWSClusterSpec, status, managed: !isExternallyManaged(object) };
}
