// Which edits replace a MachinePool's instances, and how far its provider has come with that. Pure.

import { conditionOf, isTrue } from "../../api/conditions.ts";
import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import { combinePatches, digest, type Fields, nest, valueAt } from "../../api/json.ts";
import { isSizedElsewhere, MachinePool } from "../../api/kinds/machine-pool.ts";
import { desiredReplicas, MAX_REPLICAS } from "../../api/kinds/pool.ts";
import { beside } from "../../api/meta.ts";
import { declaredSpec, validateSpec } from "../../api/validate.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import type { PoolActuator, PoolLimits } from "../../sdk/pool.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { intentOf } from "../shared/template.ts";

/** A condition of an InfraMachinePool, whose message is the revision that the cloud was last given. */
export const APPLIED = "RevisionApplied";

export const infraRefOf = (pool: MachinePool) => pool.spec.template.spec.infrastructureRef;

export const readInfraPool = (read: Read, pool: MachinePool) =>
  read.get<ContractObject>(kindOf(infraRefOf(pool)), beside(pool, infraRefOf(pool).name));

/** Undefined where no loaded provider has the pool's infrastructure. */
export function poolActuatorOf(registry: KindRegistry, pool: MachinePool): PoolActuator | undefined {
  const actuator = registry.providerOf(kindOf(infraRefOf(pool)))?.pool;
  return actuator?.kind.kind === infraRefOf(pool).kind ? actuator : undefined;
}

export function limitsOf(actuator: PoolActuator | undefined, infra: ContractObject | undefined): PoolLimits {
  const spec = actuator && infra && validateSpec(actuator.kind, infra).value;
  return (spec !== undefined && actuator?.limits?.(spec)) || {};
}

/** Why the cloud cannot keep the pool at its declared size, as the rest of a sentence that begins with the field. */
export function sizeRefusal(pool: MachinePool, { minReplicas = 0, maxReplicas = MAX_REPLICAS }: PoolLimits) {
  const [replicas, { kind, name }] = [desiredReplicas(pool), infraRefOf(pool)];
  if (isSizedElsewhere(pool) || (replicas >= minReplicas && replicas <= maxReplicas)) return undefined;
  return `is ${replicas}, and ${kind} ${name} allows from ${minReplicas} to ${maxReplicas}`;
}

export function poolIntent({ spec }: MachinePool) {
  const { version, bootstrap } = intentOf(spec.template.spec);
  return { version, bootstrap };
}

/** Without defaults, so that upgrading a provider starts no rollout. */
export function infraIntent({ kind, rollingFields }: PoolActuator, infra: ContractObject): Fields {
  const spec = declaredSpec(kind, infra);
  const paths = rollingFields.map((field) => field.split(".")).filter((path) => valueAt(spec, path) !== undefined);
  return combinePatches(...paths.map((path) => nest(path, valueAt(spec, path))));
}

/** It is stored in clouds, and a change to it replaces instances: it must never change. */
export const revisionOf = (pool: MachinePool, actuator: PoolActuator, infra: ContractObject) =>
  digest([poolIntent(pool), infraIntent(actuator, infra)], 16);

/** Why the instances are not all as declared yet. Undefined also where the provider is not ours, and so does not say. */
export function rolloutOf(pool: MachinePool, infra: ContractObject | undefined, registry: KindRegistry) {
  const actuator = poolActuatorOf(registry, pool);
  if (!actuator || !infra || !isProvisioned(infra)) return undefined;
  if (conditionOf(infra, APPLIED)?.message !== revisionOf(pool, actuator, infra))
    return `Waiting for ${infra.kind} ${infra.metadata.name} to take the change`;
  return isTrue(infra, "RollingOut") ? conditionOf(infra, "RollingOut")?.message : undefined;
}
