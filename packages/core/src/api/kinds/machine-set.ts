import { ageColumn, defineKind, type ObjectOf } from "../kind.ts";
import { CLUSTER_API } from "../names.ts";
import {
  poolColumns,
  poolFromV1beta1,
  poolProblems,
  poolSpec,
  poolStatus,
  poolTransitions,
  versionColumn,
} from "./pool.ts";

export const MachineSet = defineKind({
  group: CLUSTER_API,
  version: "v1beta2",
  kind: "MachineSet",
  shortNames: ["ms"],
  description: "Keeps a number of Machines made from one template.",
  spec: poolSpec,
  status: poolStatus,
  scalable: true,
  immutable: ["clusterName"],
  transitions: poolTransitions,
  check: (object) => poolProblems({ ...object, kind: "MachineSet" }),
  columns: [{ name: "Cluster", jsonPath: ".spec.clusterName" }, ...poolColumns, ageColumn, versionColumn],
  convertsFrom: { v1beta1: [...poolFromV1beta1, { from: "spec.deletePolicy", to: "spec.deletion.order" }] },
});

export type MachineSet = ObjectOf<typeof MachineSet>;
