import type { ContractObject } from "../../api/contract.ts";
import { equal, nonEmpty, valueAt } from "../../api/json.ts";
import type { MachinePoolClass } from "../../api/kinds/cluster-class.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import type { MachinePoolTopology } from "../../api/kinds/topology.ts";
import { typeOf, beside, Label, ownedBy } from "../../api/meta.ts";
import type { KubeObject, Manifest } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { infraIntent, poolActuatorOf } from "../../controllers/machine-pool/revision.ts";
import { versionOf } from "../../controllers/shared/template.ts";
import { merged, typeMeta } from "../../sdk/derived.ts";
import type { Expanded } from "./control-plane.ts";
import { ownLabels } from "./names.ts";
import { poolMetadata } from "./pool.ts";
import { nameFor } from "./rendering.ts";
import { type Derived, referenceTo, Scope } from "./scope.ts";
// One MachinePool of a class's Cluster. Its infrastructure and bootstrap config are edited in place, as upstream does.

const NAMING = "{{ .cluster.name }}-{{ .machinePool.topologyName }}-{{ .random }}";

export async function expandMachinePool(
  scope: Scope,
  own: MachinePoolTopology,
  ofClass: MachinePoolClass,
  current: MachinePool | undefined,
): Promise<Expanded> {
  const { cluster, version } = scope;
  const clusterName = cluster.metadata.name;
  const pattern = ofClass.naming?.template || NAMING;
  const name =
    current?.metadata.name ??
    nameFor(cluster, `the MachinePool ${own.name}`, pattern, { machinePool: { topologyName: own.name } });
  const present = current ?? (await scope.getOwn<MachinePool>(MachinePool, name));
  const labels = { [Label.topologyPoolName]: own.name };
  const marks = poolMetadata(ofClass, own, { ...ownLabels(cluster), ...labels });
  const { infrastructureRef: infraRef, bootstrap } = present?.spec.template.spec ?? {};
  const machinePool = {
    name,
    version,
    class: own.class,
    topologyName: own.name,
    replicas: own.replicas,
    metadata: marks,
    infrastructureRef: { name: infraRef?.name ?? name },
    bootstrap: { configRef: { name: bootstrap?.configRef?.name ?? name } },
  };

  async function partFrom(holder: MachinePoolClass["bootstrap"], named: TypedReference | undefined): Promise<Derived> {
    const source = scope.class.templateOf(holder);
    const part = scope.partFrom(source, named?.name ?? name, { labels });
    const stored = named ? await scope.currentPart(source, named) : await scope.getOwn(typeOf(part), name);
    const spec = scope.patched(source, { poolClass: own.class, list: "machinePools" }, own.variables?.overrides, {
      machinePool,
    });
    const metadata = { ...part.metadata, ownerReferences: [ownedBy(cluster)] };
    return { object: { ...part, metadata, spec: spec ?? {} }, merges: true, present: stored };
  }

  const infra = await partFrom(ofClass.infrastructure, infraRef);
  const config = await partFrom(ofClass.bootstrap, bootstrap?.configRef);
  const object = {
    ...typeMeta(MachinePool),
    metadata: { ...beside(cluster, name), ...marks, ownerReferences: [ownedBy(cluster)] },
    spec: {
      clusterName,
      replicas: own.replicas,
      failureDomains: own.failureDomains ?? ofClass.failureDomains,
      template: {
        metadata: marks,
        spec: {
          clusterName,
          version,
          infrastructureRef: referenceTo(infra),
          bootstrap: { configRef: referenceTo(config) },
          deletion: nonEmpty({ ...ofClass.deletion, ...own.deletion }),
          minReadySeconds: own.minReadySeconds ?? ofClass.minReadySeconds,
          taints: own.taints ?? ofClass.taints,
        },
      },
    },
  };

  const actuator = present && poolActuatorOf(scope.registry, present);
  // Any edit may replace the instances of a provider that is not ours.
  const intent = (one: KubeObject | Manifest) =>
    actuator ? infraIntent(actuator, one as ContractObject) : valueAt(one, ["spec"]);
  const rolls = infra.present && !equal(intent(infra.present), intent(merged(infra.object, infra.present)));
  const replaces = present && (versionOf(present.spec.template.spec) !== version || rolls);
  return {
    main: { object, merges: true, present, replaces, whileHeld: ["spec.replicas"] },
    templates: [infra, config],
    checks: [],
  };
}
