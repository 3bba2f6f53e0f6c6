// What a Machine was made from, whichever manager made it.

import { Annotation, type GroupKind, type Machine, type ObjectOf } from "@ironherd/core/provider";
import { KubeadmConfig } from "../api/kinds.ts";
import { OwnAnnotation } from "../api/names.ts";

/** Each part may be unknown, as during a restore. */
export interface Origin {
  machine: Machine;
  config?: ObjectOf<typeof KubeadmConfig>;
  digests?: Record<string, string>;
  /** The name of its infrastructure template. */
  template?: string;
}

export const formatDigests = (digests: Record<string, string>) =>
  Object.entries(digests)
    .map((entry) => entry.join("="))
    .toSorted()
    .join();

const parseDigests = (text: string) =>
  Object.fromEntries(text.split(",").flatMap((entry) => (entry ? [entry.split("=") as [string, string]] : [])));

export async function originOf(
  machine: Machine,
  read: (kind: GroupKind, name: string) => Promise<unknown>,
): Promise<Origin> {
  const { [OwnAnnotation.configDigests]: digests, [Annotation.infrastructureTemplate]: template } =
    machine.metadata.annotations ?? {};
  const { configRef } = machine.spec.bootstrap;
  return {
    machine,
    config: configRef && ((await read(KubeadmConfig, configRef.name)) as Origin["config"]),
    digests: digests === undefined ? undefined : parseDigests(digests),
    template,
  };
}
