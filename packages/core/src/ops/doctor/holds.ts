// Doctor's checks of what keeps the controllers from working.

import { isTemporary } from "../../api/hold.ts";
import { ConfigMap } from "../../api/kinds/builtin.ts";
import { titleOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { holdOf } from "../../reconciler/pause.ts";
import type { Check } from "../../sdk/doctor.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll, type Store } from "../../store/store.ts";
import { type ClusterSnapshot, factsOf } from "../describe/snapshot.ts";
import { Journal, JOURNAL_NAME } from "../move/journal.ts";
import { Site } from "../move/site.ts";

/** A journal blocks every other move and backup in its namespace, even where it holds no cluster. */
export async function checkJournals(store: Store, registry: KindRegistry, namespace?: string): Promise<Check[]> {
  const page = await listAll(store, ConfigMap, { namespace, name: JOURNAL_NAME }).catch(ignoring("Forbidden"));
  return (page?.items ?? []).map((stored) => ({
    subject: `namespace ${stored.metadata.namespace}`,
    result: "failed",
    message: new Journal(new Site(store, { registry }), stored).obstacle,
  }));
}

/** A pause or a standby is a warning, since it may be intended. An unfinished command is a failure. */
export function checkHolds(snapshot: ClusterSnapshot): Check[] {
  const { cluster, sources, infra, controlPlane, deployments, sets, machines } = snapshot;
  const facts = factsOf(snapshot);
  const check = (object: KubeObject | undefined): Check[] => {
    const hold = object && holdOf(object, facts);
    if (!hold) return [];
    return [{ subject: titleOf(object), result: isTemporary(hold) ? "failed" : "warning", message: hold.message }];
  };
  const whole = check(cluster);
  if (whole.length > 0) return whole;
  return [
    sources?.cluster.object,
    infra,
    controlPlane,
    ...deployments,
    ...sets,
    ...(snapshot.machinePools ?? []).map(({ pool }) => pool),
    ...machines,
  ].flatMap(check);
}
