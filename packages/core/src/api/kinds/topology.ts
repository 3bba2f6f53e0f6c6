// A Cluster's `spec.topology`, and the settings that it shares with its class.

import * as z from "zod";
import { type Conversion, dropEmpty, eachAsSpec, rebased, removed } from "../conversion.ts";
import type { Problem } from "../errors.ts";
import type { Path } from "../json.ts";
import {
  intOrPercent,
  labelValue,
  namespaceName,
  natural,
  objectName,
  templateMetadata,
  text,
  time,
} from "../schema.ts";
import { MachineDeployment } from "./machine-deployment.ts";
import { MachineHealthCheck } from "./machine-health-check.ts";
import { machineSpec, timeoutsFromV1beta1, versionProblems } from "./machine.ts";
import { poolSpec } from "./pool.ts";

const { deletion, readinessGates, taints, failureDomain, minReadySeconds } = machineSpec.shape;
const { checks, remediation } = MachineHealthCheck.spec.shape;
const poolRollout = MachineDeployment.spec.shape.rollout.unwrap();

const healthCheck = z.object({ checks, remediation });
const poolHealthCheck = z.object({
  checks,
  remediation: remediation.unwrap().extend({ maxInFlight: intOrPercent.optional() }).optional(),
});

export const controlPlaneSettings = z.object({
  metadata: templateMetadata.optional(),
  deletion,
  readinessGates,
  taints,
  healthCheck: healthCheck.optional(),
});

export const poolSettings = controlPlaneSettings.extend({
  class: text,
  deletion: deletion.unwrap().extend(poolSpec.shape.deletion.unwrap().shape).optional(),
  failureDomain,
  minReadySeconds,
  healthCheck: poolHealthCheck.optional(),
  rollout: poolRollout.pick({ strategy: true }).optional(),
});

export const machinePoolSettings = controlPlaneSettings.pick({ metadata: true, deletion: true, taints: true }).extend({
  class: text,
  failureDomains: z.array(text).max(100).optional(),
  minReadySeconds,
});

const values = z.array(z.object({ name: text, value: z.unknown() })).max(1_000);
const variables = z.object({ overrides: values.optional() }).optional();
const enabled = z
  .boolean()
  .optional()
  .describe("Unless set, there is a check if the class or the Cluster defines one.");

const pool = poolSettings.extend({
  name: labelValue.min(1),
  replicas: poolSpec.shape.replicas.describe("Leave it out for a pool that the autoscaler sizes."),
  healthCheck: poolHealthCheck.extend({ enabled }).optional(),
  rollout: poolRollout.optional(),
  variables,
});

const machinePool = machinePoolSettings.extend({ name: pool.shape.name, replicas: pool.shape.replicas, variables });

export const topology = z.object({
  classRef: z.object({ name: objectName, namespace: namespaceName.optional() }),
  version: text.describe("The Kubernetes version. The control plane gets it first, and then the pools."),
  controlPlane: controlPlaneSettings
    .extend({
      replicas: natural.optional(),
      healthCheck: healthCheck.extend({ enabled }).optional(),
      rollout: z.object({ after: time.optional() }).optional(),
      variables,
    })
    .optional(),
  workers: z
    .object({
      machineDeployments: z.array(pool).max(2_000).optional(),
      machinePools: z.array(machinePool).max(2_000).optional(),
    })
    .optional(),
  variables: values.optional(),
});

export type Topology = z.infer<typeof topology>;
export type PoolTopology = z.infer<typeof pool>;
export type MachinePoolTopology = z.infer<typeof machinePool>;
export type VariableValues = z.infer<typeof values>;

/** The entries of a list whose `field` is the same as an earlier one's. */
export function repeats<Field extends string>(
  list: readonly Record<Field, string>[] = [],
  field: Field,
  path: Path,
): Problem[] {
  const names = list.map((entry) => entry[field]);
  return names.flatMap((name, index) =>
    names.indexOf(name) < index ? [{ path: [...path, index, field], message: `repeats "${name}"` }] : [],
  );
}

/** The fields of `workers`, in a class and in a topology. */
export const WORKER_LISTS = ["machineDeployments", "machinePools"] as const;

export type WorkerList = (typeof WORKER_LISTS)[number];

export const topologyProblems = ({ version, workers }: Topology): Problem[] => [
  ...versionProblems(version, ["spec", "topology"]),
  ...WORKER_LISTS.flatMap((list) => repeats(workers?.[list], "name", ["spec", "topology", "workers", list])),
];

export const SETTINGS_FROM_V1BETA1: Conversion = [
  ...timeoutsFromV1beta1("spec"),
  ...["metadata", "readinessGates", "taints"].map((field) => ({ from: `spec.${field}`, convert: dropEmpty })),
  { from: "spec.machineHealthCheck", to: "spec.healthCheck" },
  { from: "spec.healthCheck.enable", to: "spec.healthCheck.enabled" },
  ...rebased(MachineHealthCheck.convertsFrom!.v1beta1!, "spec.healthCheck"),
];

export const POOL_SETTINGS_FROM_V1BETA1: Conversion = [
  ...SETTINGS_FROM_V1BETA1,
  { from: "spec.failureDomain", convert: dropEmpty },
  ...MachineDeployment.convertsFrom!.v1beta1!.filter(({ from }) => from.startsWith("spec.strategy")),
  { from: "spec.remediation.maxInFlight", to: "spec.healthCheck.remediation.maxInFlight" },
  { from: "spec.remediation", convert: dropEmpty },
];

const withoutDefinitionFrom = eachAsSpec([{ from: "spec.definitionFrom", convert: removed("") }]);
const OVERRIDES = { from: "spec.variables.overrides", convert: withoutDefinitionFrom };

export const TOPOLOGY_FROM_V1BETA1 = rebased(
  [
    { from: "spec.class", to: "spec.classRef.name" },
    { from: "spec.classNamespace", to: "spec.classRef.namespace", convert: dropEmpty },
    { from: "spec.rolloutAfter", convert: removed(undefined) },
    { from: "spec.variables", convert: withoutDefinitionFrom },
    ...rebased([...SETTINGS_FROM_V1BETA1, OVERRIDES], "spec.controlPlane"),
    ...WORKER_LISTS.map((list) => ({
      from: `spec.workers.${list}`,
      convert: eachAsSpec([...POOL_SETTINGS_FROM_V1BETA1, OVERRIDES]),
    })),
  ],
  "spec.topology",
);
