// Reads what a MachinePool asks of its infrastructure.

import { type ConditionUpdate, no } from "../../api/conditions.ts";
import { type ContractObject, dataSecretOf } from "../../api/contract.ts";
import { Secret } from "../../api/kinds/builtin.ts";
import { isSizedElsewhere, MachinePool } from "../../api/kinds/machine-pool.ts";
import { desiredReplicas, MAX_REPLICAS } from "../../api/kinds/pool.ts";
import { beside } from "../../api/meta.ts";
import { readReferenced } from "../../reconciler/read.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { BootstrapData } from "../../sdk/machine.ts";
import type { DesiredPool, PoolActuator } from "../../sdk/pool.ts";
import { generationOf } from "../bootstrap/secret.ts";
import { bootstrapDataIn } from "../infra-machine/owners.ts";
import { limitsOf, revisionOf } from "../machine-pool/revision.ts";
import { versionOf } from "../shared/template.ts";

/** The bootstrap data that is for the pool as it is declared now, or why there is none. */
async function bootstrapOf(ctx: ReconcileContext, pool: MachinePool): Promise<BootstrapData | ConditionUpdate> {
  const { spec } = pool.spec.template;
  const { configRef, dataSecretName } = spec.bootstrap;
  // The pool's own `dataSecretName` may still be that of an earlier config.
  const config = await readReferenced<ContractObject>(ctx, pool, configRef);
  const name = configRef ? config && dataSecretOf(config) : dataSecretName;
  const lacking = no("WaitingForBootstrapData", `Waiting for ${configRef?.kind} ${configRef?.name}`);
  if (!name) return lacking;
  const secret = await ctx.objects.get(Secret, beside(pool, name));
  const generated = configRef && secret && generationOf(secret);
  return generated && generated.version !== versionOf(spec) ? lacking : bootstrapDataIn(secret, name);
}

export async function desiredOf(
  ctx: ReconcileContext,
  pool: MachinePool,
  actuator: PoolActuator,
  infra: ContractObject,
) {
  const { minReplicas = 0, maxReplicas = MAX_REPLICAS } = limitsOf(actuator, infra);
  const { spec } = pool.spec.template;
  const bootstrap = await bootstrapOf(ctx, pool);
  const desired: DesiredPool = {
    name: pool.metadata.name,
    replicas: Math.min(Math.max(desiredReplicas(pool), minReplicas), maxReplicas),
    autoscaled: isSizedElsewhere(pool),
    failureDomains: pool.spec.failureDomains ?? [spec.failureDomain ?? []].flat(),
    template:
      "status" in bootstrap
        ? undefined
        : { revision: revisionOf(pool, actuator, infra), version: versionOf(spec), bootstrap },
  };
  return { desired, lacking: "status" in bootstrap ? bootstrap : undefined };
}
