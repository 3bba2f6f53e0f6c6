import { nonEmpty } from "../../api/json.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { beside, Label, ownedBy } from "../../api/meta.ts";
import type { StringMap } from "../../api/object.ts";
import { typeMeta } from "../../sdk/derived.ts";
import { cannotExpand } from "./errors.ts";
import { ownLabels } from "./names.ts";
import type { Derived, Scope } from "./scope.ts";

type Settings = Pick<MachineHealthCheck["spec"], "checks" | "remediation">;

/** Without a pool's `maxInFlight`, which is the MachineDeployment's. */
function definitionIn({ checks, remediation }: Settings = {}) {
  const { triggerIf, templateRef } = remediation ?? {};
  return nonEmpty({ checks: nonEmpty(checks), remediation: nonEmpty({ triggerIf, templateRef }) });
}

/** The check of the control plane or pool of this name, if it has one. The Cluster's definition replaces the class's. */
export async function healthCheckFor(
  scope: Scope,
  name: string,
  machines: StringMap,
  { ofClass, own }: { ofClass: Settings | undefined; own: (Settings & { enabled?: boolean }) | undefined },
): Promise<Derived[]> {
  const definition = definitionIn(own) ?? definitionIn(ofClass);
  if (own?.enabled && !definition)
    throw cannotExpand(`the health check of ${name} is enabled, and neither the class nor the Cluster defines one`);
  if (!definition || own?.enabled === false) return [];
  const { cluster } = scope;
  const object = {
    ...typeMeta(MachineHealthCheck),
    metadata: { ...beside(cluster, name), labels: ownLabels(cluster), ownerReferences: [ownedBy(cluster)] },
    spec: {
      clusterName: cluster.metadata.name,
      selector: { matchLabels: { [Label.topologyOwned]: "", ...machines } },
      ...definition,
    },
  };
  return [{ object, merges: true, present: await scope.getOwn(MachineHealthCheck, name) }];
}
