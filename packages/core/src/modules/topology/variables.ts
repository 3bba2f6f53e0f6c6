// The variables that a class's patches see: the Cluster's own, with their defaults, and `builtin`.

import type { Problem } from "../../api/errors.ts";
import { type Fields, nonEmpty, type Path, valueAt } from "../../api/json.ts";
import type { ClassSpec } from "../../api/kinds/cluster-class.ts";
import { classOf, type Cluster } from "../../api/kinds/cluster.ts";
import { repeats, type Topology, type VariableValues, WORKER_LISTS } from "../../api/kinds/topology.ts";
import { Annotation } from "../../api/meta.ts";
import type { DraftMeta } from "../../api/object.ts";
import { didYouMean } from "../../api/words.ts";
import { TOPOLOGY } from "./errors.ts";
import { ownLabels } from "./names.ts";
import { valueProblems, withDefaults } from "./schema/schema.ts";

const definitionOf = ({ variables = [] }: ClassSpec, name: string) => variables.find((one) => one.name === name);

/** By name, with the defaults inside each value. */
export const valuesOf = (spec: ClassSpec, given: VariableValues = []): Fields =>
  Object.fromEntries(
    given.map(({ name, value }) => [name, withDefaults(definitionOf(spec, name)?.schema.openAPIV3Schema ?? {}, value)]),
  );

/** The Cluster's own values, and the defaults of the variables that it leaves out. */
export const globalValuesOf = (spec: ClassSpec, { variables = [] }: Topology) =>
  valuesOf(spec, [...(spec.variables ?? []).map(({ name }) => ({ name, value: undefined })), ...variables]);

/** The lists of values in a topology, by a key that is the same after an edit. */
function listsIn({ variables, controlPlane, workers }: Topology) {
  const ofPools = WORKER_LISTS.flatMap((list) =>
    (workers?.[list] ?? []).map(
      (pool, index) =>
        [
          `${list} ${pool.name}`,
          pool.variables?.overrides,
          ["workers", list, index, "variables", "overrides"],
        ] as const,
    ),
  );
  const all = [
    ["cluster", variables, ["variables"]],
    ["controlPlane", controlPlane?.variables?.overrides, ["controlPlane", "variables", "overrides"]],
    ...ofPools,
  ] as const;
  return new Map<string, { given: VariableValues; path: Path }>(
    all.map(([key, given = [], path]) => [key, { given, path: [...TOPOLOGY, ...path] }]),
  );
}

async function listProblems(spec: ClassSpec, given: VariableValues, path: Path, earlier: Fields): Promise<Problem[]> {
  const found = given.map(async ({ name, value }, index): Promise<Problem[]> => {
    const schema = definitionOf(spec, name)?.schema.openAPIV3Schema;
    if (!schema) {
      const hint = didYouMean(name, spec.variables?.map((one) => one.name) ?? []);
      return [{ path: [...path, index, "name"], message: `is "${name}", which the class does not define${hint}` }];
    }
    const problems = await valueProblems(schema, withDefaults(schema, value), valueAt(earlier, [name]));
    return problems.map((problem) => ({
      path: [...path, index, "value", ...problem.path],
      message: `(the variable ${name}) ${problem.message}`,
    }));
  });
  return [...repeats(given, "name", path), ...(await Promise.all(found)).flat()];
}

/** With `before`, the rules that compare a value with its earlier one are checked too. */
export async function variableProblems(spec: ClassSpec, topology: Topology, before?: Topology): Promise<Problem[]> {
  const [values, earlier] = [globalValuesOf(spec, topology), before && listsIn(before)];
  const missing = (spec.variables ?? []).filter(({ name, required }) => required && values[name] === undefined);
  const inLists = [...listsIn(topology)].map(([key, { given, path }]) =>
    listProblems(spec, given, path, valuesOf(spec, earlier?.get(key)?.given)),
  );
  return [
    ...missing.map(({ name }) => ({
      path: [...TOPOLOGY, "variables"],
      message: `lacks ${name}, which the class requires`,
    })),
    ...(await Promise.all(inLists)).flat(),
  ];
}

/** Leaves out the managers' own records, whose changes would otherwise replace Machines. */
export function publicMetadata({ labels, annotations = {} }: Pick<DraftMeta, "labels" | "annotations">) {
  const isRecord = (key: string) =>
    key.startsWith("ironherd.io/") ||
    [Annotation.lastApplied, Annotation.paused, "cluster.x-k8s.io/conversion-data"].includes(key);
  return {
    labels,
    annotations: nonEmpty(Object.fromEntries(Object.entries(annotations).filter(([key]) => !isRecord(key)))),
  };
}

export function clusterBuiltins(cluster: Cluster, version: string) {
  const { metadata, spec } = cluster;
  const { name, namespace, uid } = metadata;
  const classRef = classOf(cluster)!;
  const { serviceDomain, services, pods } = spec.clusterNetwork ?? {};
  return {
    name,
    namespace,
    uid,
    metadata: publicMetadata({ ...metadata, labels: { ...metadata.labels, ...ownLabels(cluster) } }),
    topology: { version, classRef, class: classRef.name, classNamespace: classRef.namespace },
    network: nonEmpty({ serviceDomain, services: services?.cidrBlocks, pods: pods?.cidrBlocks }),
  };
}
