import { type ContractObject, isProvisioned } from "../../api/contract.ts";
import { isInputError, messageOf } from "../../api/errors.ts";
import { digest } from "../../api/json.ts";
import { Secret, secretBytes } from "../../api/kinds/builtin.ts";
import type { Cluster } from "../../api/kinds/cluster.ts";
import { beside, kubeconfigSecretName, typeOf } from "../../api/meta.ts";
import { decodeText } from "../../api/text.ts";
import { type Reader, readReferenced } from "../../reconciler/read.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { openTenantStore } from "../../store/open.ts";
import type { Store } from "../../store/store.ts";

/** How to connect to a workload cluster. A changed fingerprint invalidates the existing connection. */
export type Access = { fingerprint: string; open: (signal?: AbortSignal) => Promise<Store> } | { missing: string };

export async function accessTo(
  cluster: Cluster,
  ctx: Reader,
  registry: KindRegistry,
  host: ProviderEnvironment,
): Promise<Access> {
  const stored = await readReferenced<ContractObject>(ctx, cluster, cluster.spec.infrastructureRef);
  const infra = registry.providerView(stored);
  const actuator = infra && registry.providerOf(typeOf(infra))?.cluster;
  const openWorkload = actuator?.openWorkload?.bind(actuator);
  if (infra && openWorkload) {
    if (!isProvisioned(infra)) return { missing: `${infra.kind} ${infra.metadata.name} is not provisioned` };
    return { fingerprint: digest([infra.metadata.uid, infra.spec], 32), open: () => openWorkload(infra, host) };
  }

  const name = kubeconfigSecretName(cluster.metadata.name);
  const secret = await ctx.objects.get(Secret, beside(cluster, name));
  const kubeconfig = secretBytes(secret, "value");
  if (kubeconfig === undefined)
    return { missing: `the Secret ${name} ${secret ? 'has no key "value"' : "does not exist"}` };
  const open = async (signal?: AbortSignal) => {
    try {
      return await openTenantStore(decodeText(kubeconfig), { env: host.env, signal });
    } catch (error) {
      if (!isInputError(error)) throw error;
      throw new Error(`the Secret ${name} cannot be used: ${messageOf(error)}`);
    }
  };
  return { fingerprint: digest(secret?.data?.value, 32), open };
}
