import { ageColumn, clusterColumn, defineKind, type ObjectOf } from "../kind.ts";
import { poolColumns, poolDefinition, poolFromV1beta1, poolSpec, poolStatus, versionColumn } from "./pool.ts";

export const MachineSet = defineKind({
  ...poolDefinition("MachineSet"),
  shortNames: ["ms"],
  description: "Keeps a number of Machines made from one template.",
  spec: poolSpec,
  status: poolStatus,
  columns: [clusterColumn, ...poolColumns, ageColumn, versionColumn],
  convertsFrom: { v1beta1: [...poolFromV1beta1, { from: "spec.deletePolicy", to: "spec.deletion.order" }] },
});

export type MachineSet = ObjectOf<typeof MachineSet>;
