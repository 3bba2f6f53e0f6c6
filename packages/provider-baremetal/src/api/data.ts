// The Go provider's records of a machine's data. Ironherd makes none, and deletes those of a machine that it deletes.

import { defineKind, type DraftMeta } from "@ironherd/core/provider";
import * as z from "zod";

const named = z.object({ name: z.string().optional(), namespace: z.string().optional() }).optional();

const API = { group: "infrastructure.cluster.x-k8s.io", version: "v1beta2", convertsFrom: { v1beta1: [] } };

const shortNames = (letters: string, word: string) => [
  `m3${letters}`,
  `m3${word}`,
  `m3${word}s`,
  `metal3${letters}`,
  `metal3${word}`,
];

const unowned = ({ metadata }: { metadata: DraftMeta }) =>
  metadata.ownerReferences?.length
    ? []
    : [{ path: ["spec"], message: "has no effect: a Metal3DataTemplate is enough", warning: true }];

export const Metal3DataClaim = defineKind({
  ...API,
  kind: "Metal3DataClaim",
  shortNames: shortNames("dc", "dataclaim"),
  description: "The Go provider's request for a machine's data. It is deleted with its Metal3Machine.",
  spec: z.object({ template: named }),
  status: z.looseObject({}),
  check: unowned,
});

export const Metal3Data = defineKind({
  ...API,
  kind: "Metal3Data",
  plural: "metal3datas",
  shortNames: shortNames("d", "data"),
  description:
    "The Go provider's record of a machine's index, Secrets and addresses. All are freed with its Metal3Machine.",
  spec: z.object({
    index: z.int().min(0).optional(),
    claim: named,
    template: named,
    metaData: named,
    networkData: named,
  }),
  status: z.looseObject({}),
  check: unowned,
});
