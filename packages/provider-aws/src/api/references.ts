// Which identities and Secrets an object needs: the engine checks them, holds them and moves them.

import { Annotation, type Manifest, type MoveContract, readJson, type Reference } from "@ironherd/core/provider";
import * as z from "zod";
import { AWSCluster } from "./cluster.ts";
import { GROUP } from "./fields.ts";
import {
  AWSClusterControllerIdentity,
  AWSClusterRoleIdentity,
  AWSClusterStaticIdentity,
  DEFAULT_IDENTITY,
  type IdentityRef,
  identityRef,
  secretNamespaceOf,
} from "./identities.ts";
import { AWSMachine } from "./machine.ts";
import { AWSMachinePool } from "./pool.ts";

const fieldOf = ({ spec }: Manifest, field: string) => (spec as Record<string, unknown> | undefined)?.[field];
const refAt = (object: Manifest, field: string) => identityRef.safeParse(fieldOf(object, field)).data;

/** The manager's own identity need not exist. */
function referenceTo(ref: IdentityRef | undefined, path: Reference["path"]): Reference[] {
  if (!ref || ref.kind === AWSClusterControllerIdentity.kind) return [];
  return [{ ...ref, group: ref.kind === "Secret" ? "" : GROUP, path }];
}

const holder = z.object({ identityRef: identityRef.optional() }).optional();
const launchRecord = z.object({ inputs: holder, location: holder });

/** A machine or a pool may outlive an AWSCluster that someone else manages, and still has to be terminated. */
function launchedWith({ metadata }: Manifest): IdentityRef | undefined {
  const record = readJson(metadata.annotations?.[Annotation.launch], launchRecord);
  return (record?.location ?? record?.inputs)?.identityRef;
}

function references(object: Manifest): Reference[] {
  switch (object.kind) {
    case AWSCluster.kind:
      return referenceTo(refAt(object, "identityRef"), ["spec", "identityRef"]);
    case AWSClusterRoleIdentity.kind:
      return referenceTo(refAt(object, "sourceIdentityRef"), ["spec", "sourceIdentityRef"]);
    case AWSClusterStaticIdentity.kind: {
      const name = fieldOf(object, "secretRef");
      if (typeof name !== "string") return [];
      return [{ group: "", kind: "Secret", name, namespace: secretNamespaceOf(object), path: ["spec", "secretRef"] }];
    }
    case AWSMachine.kind:
    case AWSMachinePool.kind:
      return referenceTo(launchedWith(object), ["metadata", "annotations"]).map((reference) => ({
        ...reference,
        mayComeLater: true,
      }));
    default:
      return [];
  }
}

function ambient(object: Manifest): string | undefined {
  const field = { [AWSCluster.kind]: "identityRef", [AWSClusterRoleIdentity.kind]: "sourceIdentityRef" }[object.kind];
  if (field === undefined) return undefined;
  return (refAt(object, field) ?? DEFAULT_IDENTITY).kind === DEFAULT_IDENTITY.kind ? "AWS credentials" : undefined;
}

export const move: MoveContract = { references, ambient };
