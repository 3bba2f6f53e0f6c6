// What a Machine was made from, whichever manager made it.

import {
  Annotation,
  type ForecastInput,
  type KubeObject,
  type Machine,
  type Manifest,
  type ObjectOf,
} from "@ironherd/core/provider";
import * as z from "zod";
import { KubeadmConfig } from "../api/kinds.ts";
import { OwnAnnotation } from "../api/names.ts";

/** Each part may be unknown, as during a restore. */
export interface Origin {
  machine: Machine;
  config?: ObjectOf<typeof KubeadmConfig>;
  digests?: Record<string, string>;
  /** The name of its infrastructure template. */
  template?: string;
  /** Read only where the Machine does not name its template. */
  infraMachine?: Pick<Manifest, "metadata">;
}

export const CERTIFICATES_EXPIRY = "machine.cluster.x-k8s.io/certificates-expiry";

const time = z.iso.datetime({ offset: true }).transform(Date.parse);

/** The end of the certificates, by the annotation on a Machine or a KubeadmConfig. */
export const expiryOn = (object: KubeObject | undefined) =>
  time.safeParse(object?.metadata.annotations?.[CERTIFICATES_EXPIRY]).data;

export const formatDigests = (digests: Record<string, string>) =>
  Object.entries(digests)
    .map((entry) => entry.join("="))
    .toSorted()
    .join();

const parseDigests = (text: string) =>
  Object.fromEntries(text.split(",").flatMap((entry) => (entry ? [entry.split("=") as [string, string]] : [])));

function clonedFrom(infraMachine: Origin["infraMachine"]): string | undefined {
  const annotations = infraMachine?.metadata.annotations ?? {};
  return Annotation.clonedFromGroupKind in annotations ? annotations[Annotation.clonedFromName] : undefined;
}

export async function originOf(machine: Machine, source: Pick<ForecastInput, "read">): Promise<Origin> {
  const { [OwnAnnotation.configDigests]: digests, [Annotation.infrastructureTemplate]: template } =
    machine.metadata.annotations ?? {};
  const { configRef } = machine.spec.bootstrap;
  const { apiGroup: group, kind, name } = machine.spec.infrastructureRef;
  const infraMachine = template === undefined ? await source.read({ group, kind }, name) : undefined;
  return {
    machine,
    config: configRef && ((await source.read(KubeadmConfig, configRef.name)) as Origin["config"]),
    digests: digests === undefined ? undefined : parseDigests(digests),
    template: template ?? clonedFrom(infraMachine),
    infraMachine,
  };
}
