// Reconciles bootstrap configs: the provider's actuator generates the data, and this controller stores it in a Secret.

import { acceptance, no, yes } from "../../api/conditions.ts";
import { type ContractObject, dataSecretOf } from "../../api/contract.ts";
import { Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { controllerOf, isDeleting } from "../../api/meta.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { conditionsOf, NOT_PAUSED } from "../../reconciler/status.ts";
import { waiting } from "../../reconciler/waiting.ts";
import { done, wait } from "../../runtime/work-queue.ts";
import type { BootstrapActuator, BootstrapContext, Waiting } from "../../sdk/bootstrap.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { Reach } from "../../sdk/workload.ts";
import { ownedByMachine, readOwner } from "../infra-machine/owners.ts";
import { pausedByPool, readOwningPool } from "../machine-pool/owner.ts";
import { asInfraKind } from "../shared/infra-status.ts";
import { versionOf } from "../shared/template.ts";
import { provideForPool } from "./pool.ts";
import { fetchSecret, NO_INFRASTRUCTURE, notThisObjects, secretFor, waitingOnFailure } from "./secret.ts";

const RETRY_MS = 5_000;

/** Whether the Secret's name has been published. The Machine's spec shows that if a restore lost the status. */
const isPublished = (config: ContractObject, owner: { dataSecretName?: string }) =>
  dataSecretOf(config) !== undefined || owner.dataSecretName === config.metadata.name;

function asOwner(pool: MachinePool) {
  const { spec } = pool.spec.template;
  const facts = {
    name: pool.metadata.name,
    controlPlane: false,
    version: versionOf(spec),
    failureDomain: undefined,
    joined: false,
  };
  return { deleting: isDeleting(pool), dataSecretName: spec.bootstrap.dataSecretName, facts };
}

/** The reason of a wait that leaves the config ready. */
const NOT_RENEWED = "NotRenewed";

export function bootstrapController(actuator: BootstrapActuator, host: ProviderEnvironment, reach: Reach) {
  const { kind } = actuator;

  async function ensureSecret(config: ContractObject, context: BootstrapContext, stored?: Secret) {
    const { cluster, objects } = context;
    if (stored) {
      const ours = controllerOf(stored)?.uid === config.metadata.uid;
      return ours ? stored : notThisObjects(stored);
    }
    if (!cluster.infrastructureProvisioned) return NO_INFRASTRUCTURE;
    const data = await actuator.generate(validateSpec(kind, config).value, context);
    return "waitingFor" in data ? data : objects.create(Secret, secretFor(config, cluster, data));
  }

  async function provide(config: ContractObject, context: BootstrapContext, published: boolean) {
    const stored = await fetchSecret(context.objects, context.cluster, config);
    const secret: Secret | Waiting | undefined = published ? stored : await ensureSecret(config, context, stored);
    if (secret && "waitingFor" in secret) return secret;
    const credential = secretBytes(secret, "credential")?.toString();
    return credential === undefined ? undefined : actuator.renew?.(credential, context);
  }

  return defineController<ContractObject>({
    ...ownedByMachine,
    name: kind.kind.toLowerCase(),
    for: asInfraKind(kind),
    pause: "report",
    pausedBy: async (config, ctx) => (await ownedByMachine.pausedBy(config, ctx)) ?? pausedByPool(config, ctx),

    async reconcile(config, ctx) {
      const { objects, log, signal, clock, cluster } = ctx;
      const pool = await readOwningPool(ctx, config);
      const owner = pool ? asOwner(pool) : await readOwner(ctx, config);
      if (owner?.deleting || cluster?.deleting) return waiting("Deleting", "Its Machine is being deleted");
      if (!owner || !cluster) return waiting("WaitingForMachine", "No Machine owns this yet");
      const published = isPublished(config, owner);
      if (owner.facts.joined && published) {
        // A config without a status was restored, so its Secret needs adopting.
        if (dataSecretOf(config) === undefined) await fetchSecret(objects, cluster, config);
        return done;
      }
      const refusal = published ? undefined : refusalOf(kind, config);
      if (refusal) return waiting("InvalidSpec", refusal);

      const reached = {
        workload: () => reach.workloadOf(ctx, cluster),
        cloud: () => reach.cloudOf(ctx, cluster),
        read: ctx.read,
      };
      const context = { ...reached, host, objects, log, signal, clock, cluster, machine: owner.facts };
      const provided = pool ? provideForPool(actuator, config, context) : provide(config, context, published);
      const result = await provided.catch(waitingOnFailure(context));
      if (!result || !("waitingFor" in result)) return result ? wait(result.againInMs) : done;
      return published && !pool
        ? waiting(NOT_RENEWED, `Its credential cannot be renewed. ${result.waitingFor}`, RETRY_MS)
        : waiting("NotReady", result.waitingFor, RETRY_MS);
    },

    status(config, ctx, blocked) {
      if (blocked?.reason === "Deleting") return undefined;
      const isReady = !blocked || blocked.reason === NOT_RENEWED;
      const Ready = isReady ? yes("Ready", blocked?.message) : no(blocked.reason, blocked.message);
      const SpecAccepted = acceptance(refusalOf(kind, config));
      return {
        ...(isReady && { initialization: { dataSecretCreated: true }, dataSecretName: config.metadata.name }),
        ...config.status,
        observedGeneration: config.metadata.generation,
        conditions: conditionsOf(ctx, config, { Ready, SpecAccepted, Paused: NOT_PAUSED }),
      };
    },
  });
}
