// One MachineDeployment of a class's Cluster, with its templates and its health check.

import { differences } from "../../api/differences.ts";
import { nonEmpty } from "../../api/json.ts";
import type { PoolClass } from "../../api/kinds/cluster-class.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { PoolTopology } from "../../api/kinds/topology.ts";
import { beside, Label, ownedBy } from "../../api/meta.ts";
import type { StringMap } from "../../api/object.ts";
import { intentOf } from "../../controllers/shared/template.ts";
import { merged, typeMeta } from "../../sdk/derived.ts";
import type { Expanded } from "./control-plane.ts";
import { healthCheckFor } from "./health-check.ts";
import { ownLabels, TopologyAnnotation } from "./names.ts";
import { nameFor } from "./rendering.ts";
import { mergedMetadata, type Metadata, referenceTo, type Scope } from "./scope.ts";
import { copyTemplates } from "./templates.ts";

const NAMING = "{{ .cluster.name }}-{{ .machineDeployment.topologyName }}-{{ .random }}";
const NOT_PROPAGATED = { [TopologyAnnotation.deferUpgrade]: undefined, [TopologyAnnotation.holdUpgrades]: undefined };

/** For a pool and its template. */
export function poolMetadata(
  ofClass: { metadata?: Metadata },
  own: { metadata?: Metadata },
  labels: StringMap,
): Metadata {
  const marks = mergedMetadata(ofClass.metadata, own.metadata, { labels });
  return { ...marks, annotations: nonEmpty({ ...marks.annotations, ...NOT_PROPAGATED }) as StringMap | undefined };
}

const rollingFields = ({ template, rollout }: MachineDeployment["spec"]) => ({
  template: { spec: intentOf(template.spec) },
  rollout: { after: rollout?.after },
});

export async function expandPool(
  scope: Scope,
  own: PoolTopology,
  ofClass: PoolClass,
  current: MachineDeployment | undefined,
): Promise<Expanded> {
  const { cluster, version } = scope;
  const clusterName = cluster.metadata.name;
  const name =
    current?.metadata.name ??
    nameFor(cluster, `the pool ${own.name}`, ofClass.naming?.template || NAMING, {
      machineDeployment: { topologyName: own.name },
    });
  const present = current ?? (await scope.getOwn<MachineDeployment>(MachineDeployment, name));
  const labels = { [Label.topologyName]: own.name };
  const selected = { ...ownLabels(cluster), ...labels };
  const marks = poolMetadata(ofClass, own, selected);

  const machine = present?.spec.template.spec;
  const templates = await copyTemplates(
    scope,
    [
      { source: scope.class.templateOf(ofClass.infrastructure), current: machine?.infrastructureRef },
      { source: scope.class.templateOf(ofClass.bootstrap), current: machine?.bootstrap.configRef, confidential: true },
    ],
    {
      prefix: `${clusterName}-${own.name.toLowerCase().replaceAll("_", "-")}-`,
      labels,
      patch(template, [infrastructure, bootstrap]) {
        const refs = { infrastructureRef: { name: infrastructure }, bootstrap: { configRef: { name: bootstrap } } };
        const machineDeployment = {
          name,
          version,
          class: own.class,
          topologyName: own.name,
          replicas: own.replicas,
          metadata: marks,
          ...refs,
        };
        return scope.patched(template, { poolClass: own.class, list: "machineDeployments" }, own.variables?.overrides, {
          machineDeployment,
        });
      },
    },
  );
  const [infrastructureRef, configRef] = templates.map(referenceTo);

  const { order, ...timeouts } = { ...ofClass.deletion, ...own.deletion };
  const maxInFlight = own.healthCheck?.remediation?.maxInFlight ?? ofClass.healthCheck?.remediation?.maxInFlight;
  const object = {
    ...typeMeta(MachineDeployment),
    metadata: { ...beside(cluster, name), ...marks, ownerReferences: [ownedBy(cluster)] },
    spec: {
      clusterName,
      replicas: own.replicas,
      selector: { matchLabels: selected },
      rollout: nonEmpty(own.rollout) ?? nonEmpty(ofClass.rollout),
      deletion: nonEmpty({ order }),
      remediation: nonEmpty({ maxInFlight }),
      template: {
        metadata: marks,
        spec: {
          clusterName,
          version,
          infrastructureRef,
          bootstrap: { configRef },
          deletion: nonEmpty(timeouts),
          failureDomain: own.failureDomain ?? ofClass.failureDomain,
          minReadySeconds: own.minReadySeconds ?? ofClass.minReadySeconds,
          readinessGates: own.readinessGates ?? ofClass.readinessGates,
          taints: own.taints ?? ofClass.taints,
        },
      },
    },
  };

  const after = merged(object, present).spec as MachineDeployment["spec"];
  const edits = present ? differences(rollingFields(present.spec), rollingFields(after), "spec") : [];
  const causes = [
    ...edits.filter(({ field }) => !/\.(infrastructure|config)Ref\./.test(field)),
    ...templates.flatMap(({ changes }) => changes),
  ];
  return {
    main: { object, merges: true, present, replaces: edits.length > 0, causes, whileHeld: ["spec.replicas"] },
    templates,
    checks: await healthCheckFor(scope, name, labels, { ofClass: ofClass.healthCheck, own: own.healthCheck }),
  };
}
