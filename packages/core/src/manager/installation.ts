// What is installed in a management cluster: CRDs and managers.

import { valueAt } from "../api/json.ts";
import { ConfigMap, Deployment, Lease } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { MachineDeployment } from "../api/kinds/machine-deployment.ts";
import { MachineSet } from "../api/kinds/machine-set.ts";
import { Machine } from "../api/kinds/machine.ts";
import { apiVersionOf, Label, titleOf } from "../api/meta.ts";
import type { ResourceType } from "../api/object.ts";
import { someOf } from "../api/words.ts";
import type { Check } from "../sdk/doctor.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { CORE_COUNTERPART } from "../sdk/upstream.ts";
import { isStoreError } from "../store/errors.ts";
import type { CallOptions, Store } from "../store/store.ts";
import { TAKEOVER_RECORD } from "./go-controllers.ts";

async function unserved(store: Store, kinds: readonly ResourceType[]): Promise<ResourceType[]> {
  const served = await Promise.all(kinds.map((kind) => store.discover(kind)));
  return kinds.filter((_, index) => !served[index]);
}

const ESSENTIAL_KINDS: readonly ResourceType[] = [Cluster, Machine, MachineSet, MachineDeployment];

export async function assertInstalled(store: Store, kinds: readonly ResourceType[] = ESSENTIAL_KINDS) {
  if (store.home === "embedded") return;
  const [missing] = await unserved(store, kinds);
  const remedy = 'run "ironherd install --crds-only", or use --state for the embedded store';
  if (missing)
    throw new Error(`${store.location} does not serve ${missing.kind} in ${apiVersionOf(missing)}: ${remedy}`);
}

export const IRONHERD_MANAGER = { matchLabels: { "app.kubernetes.io/name": "ironherd" } };
const GO_MANAGER = { matchLabels: { [Label.provider]: CORE_COUNTERPART.name } };

/**
 * Names the installed manager, Ironherd's or Cluster API's, whether or not it is running. A forbidden list counts as
 * finding one, so that a laptop never becomes production's manager by accident.
 */
export async function findInstalledManager(store: Store, options: CallOptions = {}): Promise<string | undefined> {
  if (store.home === "embedded") return undefined;
  try {
    const pages = await Promise.all([
      ...[IRONHERD_MANAGER, GO_MANAGER].map((selector) => store.list(Deployment, { ...options, selector })),
      store.list(Lease, { ...options, name: CORE_COUNTERPART.lease }),
    ]);
    const found = pages.flatMap((page) => page.items);
    if (found.length === 0) return undefined;
    // A takeover, and its undoing, leave the other side's Deployment with no replicas.
    const running = found.find((object) => Number(valueAt(object, ["spec", "replicas"])) > 0);
    const takenOver = !running && (await store.get(ConfigMap, TAKEOVER_RECORD, options));
    return takenOver && pages[0].items.length === 0 ? 'your "ironherd run"' : titleOf(running ?? found[0]!);
  } catch (error) {
    if (!isStoreError(error, "Forbidden")) throw error;
    return "one that you are not allowed to look for";
  }
}

export async function checkInstallation(store: Store, registry: KindRegistry): Promise<Check[]> {
  if (store.home === "embedded") return [{ subject: "store", result: "ok", message: "embedded; commands do the work" }];
  const missing = (await unserved(store, registry.kinds)).map(({ kind }) => kind);
  const manager = await findInstalledManager(store);
  return [
    { subject: "store", result: "ok", message: `${store.location} answers` },
    missing.length === 0
      ? { subject: "CRDs", result: "ok", message: `all ${registry.kinds.length} are served` }
      : {
          subject: "CRDs",
          result: missing.includes(Cluster.kind) ? "failed" : "warning",
          message: `not served: ${someOf(missing)}. Run "ironherd install"`,
        },
    manager
      ? { subject: "manager", result: "ok", message: `${manager} is installed` }
      : { subject: "manager", result: "warning", message: `none is installed, so work stops when a command ends` },
  ];
}

/** The images of the installed managers. Undefined for the embedded store, which has no installation. */
export async function installedImages(store: Store): Promise<string[] | undefined> {
  if (store.home === "embedded") return undefined;
  const { items } = await store.list(Deployment, { selector: IRONHERD_MANAGER });
  return items.map((deployment) => String(valueAt(deployment, ["spec", "template", "spec", "containers", 0, "image"])));
}
