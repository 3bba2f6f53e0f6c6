// Keeps a MachinePool's bootstrap data usable, since the cloud may launch an instance from it at any time.

import type { ContractObject } from "../../api/contract.ts";
import { digest, equal, mergePatchBetween } from "../../api/json.ts";
import { Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { controllerOf, timestamp } from "../../api/meta.ts";
import { refusalOf, validateSpec } from "../../api/validate.ts";
import type { BootstrapActuator, BootstrapContext, Waiting } from "../../sdk/bootstrap.ts";
import {
  fetchSecret,
  generationOf,
  NO_INFRASTRUCTURE,
  notThisObjects,
  secretFor,
  waitingOnFailure,
  withGeneration,
} from "./secret.ts";

/** The credential lies in the cloud's launch template, so it is replaced this often. */
const ROTATE_MS = 3_600_000;

/** Generates the data if it is absent or outdated, and renews its credential. */
export async function provideForPool(actuator: BootstrapActuator, config: ContractObject, context: BootstrapContext) {
  const { objects, cluster, machine, clock } = context;
  const stored = await fetchSecret(objects, cluster, config);
  if (stored && controllerOf(stored)?.uid !== config.metadata.uid) return notThisObjects(stored);
  const wanted = { version: machine.version, specDigest: digest(config.spec ?? {}, 16) };
  const { at = "", ...made } = (stored && generationOf(stored)) ?? {};
  const isOld = secretBytes(stored, "credential") && Math.abs(clock.now() - Date.parse(at)) >= ROTATE_MS;

  async function generate(): Promise<Secret | Waiting> {
    const refusal = refusalOf(actuator.kind, config);
    if (refusal) return { waitingFor: refusal };
    if (!cluster.infrastructureProvisioned) return NO_INFRASTRUCTURE;
    const data = await actuator.generate(validateSpec(actuator.kind, config).value, context);
    if ("waitingFor" in data) return data;
    const draft = withGeneration(secretFor(config, cluster, data), { ...wanted, at: timestamp(clock.now()) });
    if (!stored) return objects.create(Secret, draft);
    return objects.patch(Secret, stored, {
      metadata: draft.metadata,
      data: mergePatchBetween(stored.data, draft.data),
    });
  }

  const result = stored && equal(made, wanted) && !isOld ? stored : await generate().catch(waitingOnFailure(context));
  // The earlier data stays in use while there is no new, so its credential must stay valid.
  const credential = secretBytes("waitingFor" in result ? stored : result, "credential")?.toString();
  const renewal = credential === undefined ? undefined : await actuator.renew?.(credential, context);
  return "waitingFor" in result ? result : renewal;
}
