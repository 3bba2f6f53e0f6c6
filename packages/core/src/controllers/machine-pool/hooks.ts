// What `plan`, `up` and `describe` need to know of a MachinePool.

import { conditionOf, isTrue } from "../../api/conditions.ts";
import type { ContractObject } from "../../api/contract.ts";
import { differences, specDifferences } from "../../api/differences.ts";
import { equal } from "../../api/json.ts";
import { isSizedElsewhere, MachinePool } from "../../api/kinds/machine-pool.ts";
import { desiredReplicas, MAX_REPLICAS } from "../../api/kinds/pool.ts";
import { beside, Finalizer } from "../../api/meta.ts";
import { someOf } from "../../api/words.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { isUnseen, UNSEEN } from "../../reconciler/status.ts";
import { summarizeForecast } from "../../sdk/forecast.ts";
import { type Around, defineHooks } from "../../sdk/hooks.ts";
import type { PoolActuator } from "../../sdk/pool.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import {
  infraIntent,
  infraRefOf,
  limitsOf,
  poolActuatorOf,
  poolIntent,
  readInfraPool,
  rolloutOf,
  sizeRefusal,
} from "./revision.ts";

const SET_BY_PROVIDER = /^spec\.providerID(List)?$/;

/** The edits to the pool's infrastructure: those that replace instances, and the fields of the others. */
function infraEdits(
  actuator: PoolActuator | undefined,
  before: ContractObject | undefined,
  after: ContractObject | undefined,
) {
  if (!before || !after) return { rolling: [], others: [] };
  const rolling = actuator ? differences(infraIntent(actuator, before), infraIntent(actuator, after), "spec") : [];
  const others = specDifferences(before, after)
    .map(({ field }) => field)
    .filter((field) => !SET_BY_PROVIDER.test(field) && !rolling.some((one) => `${one.field}.`.startsWith(`${field}.`)));
  return { rolling: rolling.map((one) => ({ ...one, field: `${after.kind} ${one.field}` })), others };
}

async function configEdits(pool: MachinePool, read: Read, stored: Read): Promise<string[]> {
  const ref = pool.spec.template.spec.bootstrap.configRef;
  const [before, after] = await Promise.all(
    [stored, read].map(async (one) => ref && one.get(kindOf(ref), beside(pool, ref.name))),
  );
  const fields = before && after ? specDifferences(before, after).map(({ field }) => field) : [];
  const remedy = "To replace those that exist, give it a new name and refer to that";
  return fields.length > 0
    ? [`the edit to ${someOf(fields)} of its ${ref?.kind} reaches only new instances. ${remedy}`]
    : [];
}

async function forecast(pool: MachinePool, read: Read, around: Around<MachinePool>, registry: KindRegistry) {
  const { before, stored = read, cluster } = around;
  const [actuator, infra] = [poolActuatorOf(registry, pool), await readInfraPool(read, pool)];
  const { keepsInstances, surgePercent = 0, minReplicas = 0, maxReplicas = MAX_REPLICAS } = limitsOf(actuator, infra);
  const instances = before?.spec.providerIDList ?? [];
  const current = instances.length;
  const declared = desiredReplicas(before && isSizedElsewhere(pool) ? before : pool);
  const isRemoved = !(await read.get(MachinePool, pool.metadata));
  const after = isRemoved ? 0 : Math.min(Math.max(declared, minReplicas), maxReplicas);

  const { rolling, others } = infraEdits(actuator, before && (await readInfraPool(stored, before)), infra);
  const edits = before ? [...differences(poolIntent(before), poolIntent(pool), "spec.template.spec"), ...rolling] : [];
  const causes = keepsInstances ? [] : edits;
  const leaving = causes.length > 0 ? instances : instances.slice(after);
  const created = after - (current - leaving.length);
  const result = summarizeForecast({
    removed: leaving.map((name) => ({ name, causes })),
    created,
    peak: Math.max(current, causes.length > 0 ? after + Math.ceil((after * surgePercent) / 100) : after),
    size: { current, before: before && desiredReplicas(before), after },
  });

  const { version, bootstrap } = pool.spec.template.spec;
  const blocker = await (bootstrap.configRef && registry.providerOf(kindOf(bootstrap.configRef)))?.bootstrap?.blocks?.(
    version,
    cluster,
    read,
  );
  const edit = `the edit to ${someOf(others)} of its ${infraRefOf(pool).kind}`;
  const notes = [
    leaving.length > 0 && "its provider decides which instances go, and Ironherd does not drain their Nodes",
    edits.length > 0 && keepsInstances && `the edit reaches only new instances, since ${keepsInstances}`,
    others.length > 0 &&
      (actuator ? `${edit} changes the group, and starts no rollout` : `its provider cannot say what ${edit} will do`),
    blocker && created > 0 && `it gets no bootstrap data for this version, and so no such instance. ${blocker}`,
    ...(await configEdits(pool, read, stored)),
  ];
  return { ...result, current, notes: notes.filter((note) => typeof note === "string") };
}

/** What the pool's status does not show yet, or shows as unfinished. */
function pendingOf(pool: MachinePool, infra: ContractObject | undefined, registry: KindRegistry): string | undefined {
  const { kind, name } = infraRefOf(pool);
  if (isUnseen(pool) || !equal(infra?.spec?.providerIDList ?? [], pool.spec.providerIDList ?? [])) return UNSEEN;
  const parts = ["BootstrapConfigReady", "InfrastructureReady"].filter((type) => !isTrue(pool, type));
  if (parts[0]) return conditionOf(pool, parts[0])?.message || `Waiting for ${kind} ${name}`;
  return rolloutOf(pool, infra, registry);
}

export const machinePoolHooks = (registry: KindRegistry) =>
  defineHooks(MachinePool, {
    role: "pool",
    finalizer: Finalizer.machinePool,
    forecast: (...args) => forecast(...args, registry),
    describe: async (pool, read) => ({ pending: pendingOf(pool, await readInfraPool(read, pool), registry) }),
    apply: {
      async problems(pool, { read }) {
        const message = sizeRefusal(pool, limitsOf(poolActuatorOf(registry, pool), await readInfraPool(read, pool)));
        return message ? [{ path: ["spec", "replicas"], message }] : [];
      },
    },
    move: { reportsPause: () => true },
  });
