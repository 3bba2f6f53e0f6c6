// Finds references to templates that are gone, which show only when a Machine is next created.

import { formatPath } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { ownerOf, titleOf } from "../../api/meta.ts";
import type { Check } from "../../sdk/doctor.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import type { Store } from "../../store/store.ts";
import { readStore } from "../read.ts";
import { isTemplate, listTemplateUsers, targetOf } from "../references.ts";

export async function checkTemplates(store: Store, registry: KindRegistry, namespace?: string): Promise<Check[]> {
  const read = readStore(store, registry);
  const checks: Check[] = [];
  for (const user of await listTemplateUsers(store, registry, namespace)) {
    // An old set of a deployment creates no more Machines, and its newest has the deployment's templates.
    if (ownerOf(user, MachineDeployment)) continue;
    for (const reference of registry.referencesOf(user).filter(isTemplate)) {
      if (await read.get(reference, targetOf(registry, user, reference)).catch(() => true)) continue;
      const message = `${formatPath(reference.path)} names ${reference.kind} ${reference.name}, which does not exist. Apply it again, or no Machine can be made from it`;
      checks.push({ subject: titleOf(user), result: "failed", message });
    }
  }
  return checks;
}
