// Drives any bootstrap actuator: the provider says what the data is, and this keeps it in a Secret.

import { acceptance, no, type ConditionUpdate, yes } from "../../api/conditions.ts";
import { type ContractObject, dataSecretOf } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { CLUSTER_SECRET, Label } from "../../api/names.ts";
import { beside, controlledBy, controllerOf, isDeleting, labelOf } from "../../api/object.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED } from "../../reconciler/status.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { BootstrapActuator, BootstrapContext, GeneratedData, Waiting } from "../../sdk/bootstrap.ts";
import type { ClusterFacts, ProviderEnvironment } from "../../sdk/context.ts";
import type { Reach } from "../../sdk/workload.ts";
import { isStoreError } from "../../store/errors.ts";
import { readOwners } from "../infra-machine/owners.ts";
import { asInfraKind, type InfraKind } from "../shared/infra-status.ts";

const RETRY_MS = 5_000;

function secretFor(config: ContractObject, cluster: ClusterFacts, { value, format, credential }: GeneratedData) {
  const entries = Object.entries({ value, format, credential }).flatMap(([key, content]) =>
    content === undefined ? [] : [[key, Buffer.from(content).toString("base64")] as const],
  );
  const metadata = {
    ...beside(config, config.metadata.name),
    labels: { [Label.clusterName]: cluster.name },
    ownerReferences: [controlledBy(config)],
  };
  return { metadata, type: CLUSTER_SECRET, data: Object.fromEntries(entries) };
}

/** Takes back a Secret that has lost its owner, as in a restore, so that it goes with its Machine. */
async function fetchSecret(
  { objects, cluster }: Pick<BootstrapContext, "objects" | "cluster">,
  config: ContractObject,
) {
  const secret = await objects.fetch(Secret, config.metadata);
  const isData = secret?.type === CLUSTER_SECRET && secretBytes(secret, "format") !== undefined;
  if (!isData || controllerOf(secret) || labelOf(secret, Label.clusterName) !== cluster.name) return secret;
  return objects.patch(Secret, secret, { metadata: { ownerReferences: [controlledBy(config)] } });
}

export class BootstrapController implements Controller<ContractObject> {
  readonly name: string;
  readonly type: InfraKind;
  readonly #actuator: BootstrapActuator;
  readonly #host: ProviderEnvironment;
  readonly #reach: Reach;

  constructor(actuator: BootstrapActuator, host: ProviderEnvironment, reach: Reach) {
    this.name = actuator.kind.kind.toLowerCase();
    this.type = asInfraKind(actuator.kind);
    this.#actuator = actuator;
    this.#host = host;
    this.#reach = reach;
  }

  async reconcile(config: ContractObject, ctx: ReconcileContext): Promise<Outcome> {
    const { owner, cluster, pause } = await readOwners(ctx, config);
    if (pause) return acknowledgePause(ctx, this.type, config, pause);
    if (isDeleting(config) || owner?.deleting || cluster?.deleting) return done;
    if (!owner || !cluster) return this.#report(ctx, config, no("WaitingForMachine", "No Machine owns this yet"));

    // The Machine's spec remembers where a restore has lost the status.
    const handedOver = dataSecretOf(config) !== undefined || owner.dataSecretName === config.metadata.name;
    if (owner.facts.joined && handedOver) {
      // A config without a status has been restored, and so has its Secret.
      if (dataSecretOf(config) === undefined) await fetchSecret({ objects: ctx.objects, cluster }, config);
      return this.#report(ctx, config, yes("Ready"));
    }
    const refusal = handedOver ? undefined : refusalOf(this.#actuator.kind, config);
    if (refusal) return this.#report(ctx, config, no("InvalidSpec", refusal));

    const { objects, log, signal, clock } = ctx;
    const workload = () => this.#reach.workloadOf(ctx, cluster);
    const cloud = () => this.#reach.cloudOf(ctx, cluster);
    const context = { host: this.#host, objects, log, signal, clock, cluster, machine: owner.facts, workload, cloud };
    const result = await this.#provide(config, context, handedOver).catch((error: unknown) => {
      if (signal.aborted || isStoreError(error, "Conflict", "AlreadyExists")) throw error;
      return { waitingFor: messageOf(error) };
    });
    if ("waitingFor" in result) {
      const lapse = `Its credential cannot be renewed. ${result.waitingFor}`;
      await this.#report(ctx, config, handedOver ? yes("Ready", lapse) : no("NotReady", result.waitingFor));
      return wait(RETRY_MS);
    }
    await this.#report(ctx, config, yes("Ready"));
    return result.againInMs === undefined ? done : wait(result.againInMs);
  }

  async #provide(config: ContractObject, context: BootstrapContext, handedOver: boolean) {
    const stored = await fetchSecret(context, config);
    const secret = handedOver ? stored : await this.#ensureSecret(config, context, stored);
    if (secret && "waitingFor" in secret) return secret;
    const credential = secretBytes(secret, "credential")?.toString();
    const renewal = credential === undefined ? undefined : await this.#actuator.renew?.(credential, context);
    return renewal ?? { againInMs: undefined };
  }

  async #ensureSecret(config: ContractObject, context: BootstrapContext, stored?: Secret): Promise<Secret | Waiting> {
    const { cluster, objects } = context;
    if (stored) {
      const ours = controllerOf(stored)?.uid === config.metadata.uid;
      return ours ? stored : { waitingFor: `The Secret ${stored.metadata.name} exists, and is not this object's` };
    }
    if (!cluster.infrastructureProvisioned) return { waitingFor: "Waiting for the cluster's infrastructure" };
    const data = await this.#actuator.generate(validateSpec(this.#actuator.kind, config).value, context);
    return "waitingFor" in data ? data : objects.create(Secret, secretFor(config, cluster, data));
  }

  async #report(ctx: ReconcileContext, config: ContractObject, Ready: ConditionUpdate): Promise<Outcome> {
    const SpecAccepted = acceptance(refusalOf(this.#actuator.kind, config));
    const created = { initialization: { dataSecretCreated: true }, dataSecretName: config.metadata.name };
    await ctx.objects.setStatus(this.type, config, {
      ...(Ready.status === "True" && created),
      ...config.status,
      observedGeneration: config.metadata.generation,
      conditions: conditionsOf(ctx, config, { Ready, SpecAccepted, Paused: NOT_PAUSED }),
    });
    return done;
  }
}
