// ClusterClass, and what the rest of core needs to know of it and of its Clusters.

import { conditionOf } from "../../api/conditions.ts";
import type { Problem } from "../../api/errors.ts";
import { ClusterClass, templateRefsOf } from "../../api/kinds/cluster-class.ts";
import { classOf, Cluster } from "../../api/kinds/cluster.ts";
import { hasAnnotation, isDeleting, typeOf } from "../../api/meta.ts";
import { validateSpec } from "../../api/validate.ts";
import type { Read } from "../../reconciler/read.ts";
import { UNSEEN } from "../../reconciler/status.ts";
import { defineHooks, type Module } from "../../sdk/hooks.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { readClass } from "./class.ts";
import { TopologyError } from "./errors.ts";
import { HELD_BY_USER, RECONCILED, TopologyAnnotation } from "./names.ts";
import { progressOf, settingProblems } from "./waves.ts";

/** On first use, so that a fleet without classes does not load the template and schema libraries. */
export const loadExpansion = () => import("./expand.ts");

function problemsIn(error: unknown): Problem[] {
  if (error instanceof TopologyError) return error.problems;
  throw error;
}

async function describe(cluster: Cluster, read: Read) {
  if (!cluster.spec.topology || isDeleting(cluster)) return {};
  const condition = conditionOf(cluster, RECONCILED);
  if (condition?.observedGeneration !== cluster.metadata.generation) return { pending: UNSEEN };
  const resolved = await readClass(cluster, read).catch((error: unknown) => void problemsIn(error));
  const { revision, rolling } = progressOf(cluster);
  const isCurrent = revision === resolved?.revision;
  const isPaused = resolved && hasAnnotation(resolved.object, TopologyAnnotation.rolloutPaused);
  if (
    condition?.reason === HELD_BY_USER.paused
      ? isPaused
      : condition?.reason === HELD_BY_USER.deferred && isCurrent && !rolling
  )
    return { held: condition?.message };
  if (condition?.status !== "True") return { pending: condition?.message };
  if (rolling) return { pending: "its Machines are being replaced for a change to its class" };
  return isCurrent ? {} : { pending: "no manager has applied the change to its class yet" };
}

const classHooks = defineHooks(ClusterClass, {
  role: "class",
  references(object) {
    const spec = validateSpec(ClusterClass, object).value;
    return (spec ? templateRefsOf(spec) : []).map(({ ref, path }) => ({
      group: typeOf(ref).group,
      kind: ref.kind,
      name: ref.name,
      path,
      ...(path.includes("machinePools") && { mayComeLater: true }),
    }));
  },
  rollout: {
    at: "metadata",
    isPaused: (object) => hasAnnotation(object, TopologyAnnotation.rolloutPaused),
    patch: (paused) => ({ annotations: { [TopologyAnnotation.rolloutPaused]: paused ? "true" : null } }),
  },
  apply: {
    problems: async (object) => [
      ...settingProblems(object),
      ...(await (await import("./class-checks.ts")).classProblems(object)),
    ],
  },
});

const clusterHooks = (registry: KindRegistry) =>
  defineHooks(Cluster, {
    references(cluster) {
      const ref = classOf(cluster);
      return ref
        ? [
            {
              group: ClusterClass.group,
              kind: ClusterClass.kind,
              ...ref,
              path: ["spec", "topology", "classRef", "name"],
            },
          ]
        : [];
    },
    expand: async (cluster, read) =>
      cluster.spec.topology ? (await (await loadExpansion()).expandTopology(cluster, read, registry)).objects : [],
    describe,
    apply: {
      async problems(cluster, { read }, before) {
        if (!cluster.spec.topology) return [];
        const expansion = (await loadExpansion()).expandTopology(cluster, read, registry, before?.spec.topology);
        return [...settingProblems(cluster), ...(await expansion.then(() => [], problemsIn))];
      },
    },
  });

export const topologyModule = (registry: KindRegistry): Module => ({
  kinds: [ClusterClass],
  hooks: [classHooks, clusterHooks(registry)],
});
