// The labels, annotations and taints that a Machine sets on its Node. Pure.

import { equal, type Fields, nonEmpty } from "../../../api/json.ts";
import type { Node, Taint } from "../../../api/kinds/builtin.ts";
import type { Machine } from "../../../api/kinds/machine.ts";
import { Annotation, annotationOf, controllerOf, NodeAnnotation } from "../../../api/meta.ts";
import type { KubeObject, StringMap } from "../../../api/object.ts";
import { keysOf, picking, replacing, splitKeys } from "../../shared/propagation.ts";

const NODE_DOMAIN = /^([^/]+\.)?node\.cluster\.x-k8s\.io\//;
/** A kubelet may not give itself these, which is why they come from the Machine. */
const PRIVILEGED_DOMAIN = /^(node-role\.kubernetes\.io|([^/]+\.)?node-restriction\.kubernetes\.io)\//;

/** Keeps Pods off a Node until it has its labels. */
const UNINITIALIZED: Taint = { key: "node.cluster.x-k8s.io/uninitialized", effect: "NoSchedule" };
/** Steers Pods that a rollout evicts away from Nodes that it will drain next. */
const OUTDATED: Taint = { key: "node.cluster.x-k8s.io/outdated-revision", effect: "PreferNoSchedule" };

const idOf = ({ key, effect }: Taint) => `${key}:${effect}`;

type Declared = Pick<Machine, keyof KubeObject | "spec">;

function taintsFor(machine: Declared, node: Node, outdated: boolean) {
  const note = annotationOf(node, NodeAnnotation.taintsFromMachine);
  const declared = machine.spec.taints ?? [];
  const always = declared.filter(({ propagation }) => propagation === "Always");
  const applying = note === undefined ? declared : always;
  const toSet = applying.map(({ key, value, effect }): Taint => ({ key, value: value || undefined, effect }));
  const wanted = new Map([...toSet, ...(outdated ? [OUTDATED] : [])].map((taint) => [idOf(taint), taint]));
  const withdrawn = new Set([...splitKeys(note), idOf(UNINITIALIZED), idOf(OUTDATED)]);

  const kept = (node.spec?.taints ?? []).flatMap((taint) => {
    const replacement = wanted.get(idOf(taint));
    wanted.delete(idOf(taint));
    if (replacement) return [{ ...taint, ...replacement }];
    return withdrawn.has(idOf(taint)) ? [] : [taint];
  });
  return { taints: [...kept, ...wanted.values()], note: always.map(idOf).toSorted().join() };
}

function listedLabels(machine: Declared): StringMap {
  const pairs = splitKeys(annotationOf(machine, Annotation.nodeLabels)).map((pair) => pair.split("="));
  return Object.fromEntries(pairs.map(([key = "", value = ""]) => [key, value]));
}

export function nodePatch(machine: Declared, node: Node, outdated: boolean): Fields {
  const labels = {
    ...picking(machine.metadata.labels, (key) => NODE_DOMAIN.test(key) || PRIVILEGED_DOMAIN.test(key)),
    ...listedLabels(machine),
  };
  const annotations = picking(machine.metadata.annotations, (key) => NODE_DOMAIN.test(key));
  const { taints, note } = taintsFor(machine, node, outdated);
  const owner = controllerOf(machine);
  return {
    metadata: {
      labels: nonEmpty(replacing(splitKeys(annotationOf(node, NodeAnnotation.labelsFromMachine)), labels)),
      annotations: {
        ...replacing(splitKeys(annotationOf(node, NodeAnnotation.annotationsFromMachine)), annotations),
        [NodeAnnotation.machine]: machine.metadata.name,
        [NodeAnnotation.clusterName]: machine.spec.clusterName,
        [NodeAnnotation.clusterNamespace]: machine.metadata.namespace,
        [NodeAnnotation.ownerKind]: owner?.kind ?? null,
        [NodeAnnotation.ownerName]: owner?.name ?? null,
        [NodeAnnotation.labelsFromMachine]: keysOf(labels).join(),
        [NodeAnnotation.annotationsFromMachine]: keysOf(annotations).join(),
        [NodeAnnotation.taintsFromMachine]: note,
      },
    },
    spec: {
      providerID: machine.spec.providerID,
      taints: equal(taints, node.spec?.taints ?? []) ? undefined : (nonEmpty(taints) ?? null),
    },
  };
}
