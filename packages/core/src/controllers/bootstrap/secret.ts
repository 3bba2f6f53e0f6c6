// The Secret that holds a bootstrap config's data.

import * as z from "zod";
import type { ContractObject } from "../../api/contract.ts";
import { messageOf } from "../../api/errors.ts";
import { readJson } from "../../api/json.ts";
import { Secret, secretBytes } from "../../api/kinds/builtin.ts";
import {
  Annotation,
  annotationOf,
  beside,
  CLUSTER_SECRET,
  controlledBy,
  controllerOf,
  Label,
  labelOf,
} from "../../api/meta.ts";
import type { Draft } from "../../api/object.ts";
import type { ClusterFacts } from "../../reconciler/pause.ts";
import { Client } from "../../runtime/client.ts";
import type { BootstrapContext, GeneratedData } from "../../sdk/bootstrap.ts";
import { isStoreError } from "../../store/errors.ts";

export function secretFor(config: ContractObject, cluster: ClusterFacts, { value, format, credential }: GeneratedData) {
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

/** Reads the data Secret. Adopts one that lost its owner, as in a restore, so that it is deleted with its Machine. */
export async function fetchSecret(objects: Client, cluster: ClusterFacts, config: ContractObject) {
  const secret = await objects.fetch(Secret, config.metadata);
  const isData = secret?.type === CLUSTER_SECRET && secretBytes(secret, "format") !== undefined;
  if (!isData || controllerOf(secret) || labelOf(secret, Label.clusterName) !== cluster.name) return secret;
  return objects.patch(Secret, secret, { metadata: { ownerReferences: [controlledBy(config)] } });
}

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const generation = z.object({ version: z.string().optional(), specDigest: z.string(), at: z.iso.datetime() });

/** Only a MachinePool's Secret has one, since its data is made again. */
export const generationOf = (secret: Secret) => readJson(annotationOf(secret, Annotation.generated), generation);

export const withGeneration = (draft: Draft<Secret>, value: z.infer<typeof generation>) => ({
  ...draft,
  metadata: { ...draft.metadata, annotations: { [Annotation.generated]: JSON.stringify(value) } },
});

export const notThisObjects = ({ metadata }: Secret) => ({
  waitingFor: `The Secret ${metadata.name} exists, and is not this object's`,
});

export const NO_INFRASTRUCTURE = { waitingFor: "Waiting for the cluster's infrastructure" };

/** For `catch`: a provider's failure becomes a message for the user. */
export const waitingOnFailure =
  ({ signal }: BootstrapContext) =>
  (error: unknown) => {
    if (signal.aborted || isStoreError(error, "Conflict", "AlreadyExists")) throw error;
    return { waitingFor: messageOf(error) };
  };
