import { defineInfraPool, parseDuration, type PoolLimits, type Problem } from "@ironherd/core/provider";
import * as z from "zod";
import { name, optionalText, tags } from "./fields.ts";
import { type AWSMachineSpec, isSpot, machineProblems, machineSpec, resource } from "./machine.ts";

const duration = z
  .string()
  .refine((text) => parseDuration(text) !== undefined, "must be a duration such as 300s")
  .optional();
const percent = z.int().min(0).max(100).optional();
const flag = z.boolean().optional();

/** The fields that mean the same as an AWSMachine's. A change to one replaces the instances. */
const launchSettings = machineSpec
  .pick({
    ami: true,
    imageLookupFormat: true,
    imageLookupOrg: true,
    imageLookupBaseOS: true,
    iamInstanceProfile: true,
    sshKeyName: true,
    rootVolume: true,
    nonRootVolumes: true,
    privateDnsName: true,
    instanceMetadataOptions: true,
    marketType: true,
    spotMarketOptions: true,
    capacityReservationId: true,
    capacityReservationPreference: true,
  })
  .extend({
    instanceType: name.optional().describe("It may be left out where mixedInstancesPolicy has overrides."),
    additionalSecurityGroups: z.array(resource).optional(),
    enclaveOptions: z.object({ enabled: flag }).optional(),
  });

const mixedInstancesPolicy = z.object({
  instancesDistribution: z
    .object({
      onDemandAllocationStrategy: z.enum(["prioritized", "lowest-price"]).optional(),
      spotAllocationStrategy: z
        .enum(["lowest-price", "capacity-optimized", "capacity-optimized-prioritized", "price-capacity-optimized"])
        .optional(),
      onDemandBaseCapacity: z.int().min(0).optional(),
      onDemandPercentageAboveBaseCapacity: percent.describe("100 unless set. The rest is spot."),
    })
    .optional(),
  overrides: z.array(z.object({ instanceType: name })).optional(),
});

const lifecycleHook = z.object({
  name,
  lifecycleTransition: z.enum(["autoscaling:EC2_INSTANCE_LAUNCHING", "autoscaling:EC2_INSTANCE_TERMINATING"]),
  defaultResult: z.enum(["CONTINUE", "ABANDON"]).optional(),
  heartbeatTimeout: duration,
  notificationMetadata: optionalText,
  notificationTargetARN: optionalText,
  roleARN: optionalText,
});

/** The processes of a group, by their fields. */
export const PROCESSES = {
  launch: "Launch",
  terminate: "Terminate",
  addToLoadBalancer: "AddToLoadBalancer",
  alarmNotification: "AlarmNotification",
  azRebalance: "AZRebalance",
  healthCheck: "HealthCheck",
  instanceRefresh: "InstanceRefresh",
  replaceUnhealthy: "ReplaceUnhealthy",
  scheduledActions: "ScheduledActions",
};

const poolSpec = z.object({
  minSize: z.int().min(0).default(1),
  maxSize: z.int().min(1).default(1),
  awsLaunchTemplate: launchSettings.extend({
    name: optionalText.describe("It has no effect, as with the Go provider: the template has this object's name."),
    versionNumber: z.int().optional().describe("It has no effect, as with the Go provider."),
  }),
  subnets: z.array(resource).optional().describe("Without them, those of the AWSCluster in the pool's zones."),
  availabilityZones: z.array(name).optional().describe("The MachinePool's failureDomains unless set."),
  availabilityZoneSubnetType: z.enum(["public", "private", "all"]).optional().describe("private unless set."),
  additionalTags: tags.optional().describe("A change reaches the group and its new instances."),
  mixedInstancesPolicy: mixedInstancesPolicy.optional(),
  capacityRebalance: flag,
  defaultCoolDown: duration.describe("300s unless set."),
  defaultInstanceWarmup: duration.describe("300s unless set."),
  refreshPreferences: z
    .object({
      disable: flag.describe("A change to the launch template then reaches only new instances."),
      strategy: name.optional(),
      instanceWarmup: z.int().min(0).optional().describe("In seconds."),
      minHealthyPercentage: percent,
      maxHealthyPercentage: z.int().min(100).max(200).optional(),
    })
    .optional(),
  suspendProcesses: z
    .object({
      all: flag,
      processes: z.object(Object.fromEntries(Object.keys(PROCESSES).map((field) => [field, flag]))).optional(),
    })
    .optional(),
  lifecycleHooks: z.array(lifecycleHook).max(50).optional(),
  ignition: machineSpec.shape.ignition,
});

export type AWSMachinePoolSpec = z.infer<typeof poolSpec>;

export const ROLLING_FIELDS = [
  ...Object.keys(launchSettings.shape).map((field) => `awsLaunchTemplate.${field}`),
  "ignition",
];

/** What the pool's instances are, in an AWSMachine's terms. Their cloud-init data is their user data. */
export const asMachineSpec = ({
  awsLaunchTemplate,
  mixedInstancesPolicy: mix,
  ignition,
}: AWSMachinePoolSpec): AWSMachineSpec => ({
  ...awsLaunchTemplate,
  instanceType: awsLaunchTemplate.instanceType ?? mix?.overrides?.[0]?.instanceType ?? "",
  ignition,
  cloudInit: { insecureSkipSecretsManager: true },
});

export const secondsOf = (text: string | undefined) =>
  Math.round((parseDuration(text ?? "") ?? 0) / 1_000) || undefined;

export const NO_TYPE = "is not set, and mixedInstancesPolicy has no overrides, so no instance can be launched";

function* problemsOf(spec: AWSMachinePoolSpec): Generator<Problem> {
  const at = (message: string, ...path: Problem["path"]) => ({ path: ["spec", ...path], message });
  const machine = asMachineSpec(spec);
  for (const {
    path: [, ...path],
    ...problem
  } of machineProblems(machine))
    yield { ...problem, path: ["spec", ...(path[0] === "ignition" ? [] : ["awsLaunchTemplate"]), ...path] };
  if (!machine.instanceType) yield { ...at(NO_TYPE, "awsLaunchTemplate", "instanceType"), warning: true };
  if (spec.minSize > spec.maxSize) yield at(`must be at least minSize, which is ${spec.minSize}`, "maxSize");
  if (isSpot(machine) && spec.mixedInstancesPolicy)
    yield at(
      "cannot go with spot in awsLaunchTemplate: ask for spot in its instancesDistribution",
      "mixedInstancesPolicy",
    );

  const { minHealthyPercentage: least, maxHealthyPercentage: most } = spec.refreshPreferences ?? {};
  if (most !== undefined && (least === undefined || most - least > 100))
    yield at("needs a minHealthyPercentage that is at most 100 below it", "refreshPreferences", "maxHealthyPercentage");
  for (const [index, { roleARN, notificationTargetARN, heartbeatTimeout }] of (spec.lifecycleHooks ?? []).entries()) {
    const seconds = secondsOf(heartbeatTimeout) ?? 30;
    if (!roleARN !== !notificationTargetARN)
      yield at("needs both roleARN and notificationTargetARN, or neither", "lifecycleHooks", index);
    if (seconds < 30 || seconds > 172_800)
      yield at("must be from 30s to 48h", "lifecycleHooks", index, "heartbeatTimeout");
  }
}

export const AWSMachinePool = defineInfraPool({
  version: "v1beta2",
  contract: "v1beta1",
  kind: "AWSMachinePool",
  shortNames: ["awsmp"],
  description: "The Auto Scaling group and launch template of one MachinePool. Both have this object's name.",
  spec: poolSpec,
  status: { launchTemplateID: z.string().optional(), launchTemplateVersion: z.string().optional() },
  columns: [
    { name: "MinSize", jsonPath: ".spec.minSize", type: "integer" },
    { name: "MaxSize", jsonPath: ".spec.maxSize", type: "integer" },
  ],
  check: ({ spec }) => [...problemsOf(spec)],
});

export const limitsOf = ({ minSize, maxSize, refreshPreferences: refresh }: AWSMachinePoolSpec): PoolLimits => ({
  minReplicas: minSize,
  maxReplicas: maxSize,
  keepsInstances: refresh?.disable ? "its spec.refreshPreferences.disable is set" : undefined,
  surgePercent: (refresh?.maxHealthyPercentage ?? 100) - 100,
});
