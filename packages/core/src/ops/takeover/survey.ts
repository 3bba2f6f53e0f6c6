// Finds the Go providers that a takeover stops, by the label that clusterctl puts on all their parts. It writes nothing.

import { builtin, CustomResourceDefinition, Deployment } from "../../api/kinds/builtin.ts";
import { contentOf, isIronherds, Label, labelOf, titleOf } from "../../api/meta.ts";
import type { DraftMeta, KubeObject, ResourceType } from "../../api/object.ts";
import { heldGoLeases } from "../../manager/go-controllers.ts";
import { providerRecordsFor } from "../../manager/install/crds.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { CORE_COUNTERPART } from "../../sdk/upstream.ts";
import { listAll } from "../../store/store.ts";
import { missingRights, refuseFor } from "../move/preflight.ts";
import { hasWebhook, storedTypeOf } from "./crds.ts";
import { replicasOf } from "./deployments.ts";
import type { Job } from "./job.ts";
import { siteOf } from "./objects.ts";
import type { GoDeployment, Saved } from "./record.ts";

export const webhookType = (kind: string) => builtin("admissionregistration.k8s.io", kind, { namespaced: false });

const WEBHOOK_TYPES = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"].map(webhookType);

export const providerOf = (object: { metadata: DraftMeta }) => labelOf(object, Label.provider) ?? "";

/** The CRDs of the providers that are stopped. */
export const stoppedCrds = ({ deployments, crds }: Saved) =>
  crds.filter((crd) => deployments.some(({ provider }) => provider === providerOf(crd)));

export const convertedCrds = (saved: Saved) => stoppedCrds(saved).filter(hasWebhook);

export interface Survey extends Saved {
  /** The Go providers that go on running, each with its CRDs. */
  kept: { provider: string; crds: CustomResourceDefinition[] }[];
}

/** Each provider that Ironherd replaces, with the name of its Lease where that is known. */
function replacedProviders(registry: KindRegistry, crds: readonly CustomResourceDefinition[]) {
  const counterparts = [CORE_COUNTERPART, ...registry.counterparts];
  const named = providerRecordsFor(registry, "").map(({ metadata }, at) => [metadata.name, counterparts[at]!.lease]);
  // A plugin need not name its counterpart, but two controllers must never share a kind.
  const shared = crds.filter((crd) => registry.hooksOf(storedTypeOf(crd)).role && providerOf(crd));
  return new Map([...shared.map((crd) => [providerOf(crd)]), ...named] as [string, string | undefined][]);
}

const manifestOf = (object: KubeObject) => {
  const { name, labels, annotations } = object.metadata;
  return { ...contentOf(object), metadata: { name, labels, annotations } };
};

export async function survey(job: Job): Promise<Survey> {
  const { store, registry, signal } = job;
  const list = async <T extends KubeObject>(type: ResourceType<T>) => (await listAll(store, type, { signal })).items;
  const [deployments, crds, leases, ...webhooks] = await Promise.all([
    list(Deployment),
    list(CustomResourceDefinition),
    heldGoLeases(job, signal),
    ...WEBHOOK_TYPES.map(list),
  ]);
  const replaced = replacedProviders(registry, crds);
  const isReplaced = (object: KubeObject) => replaced.has(providerOf(object));
  const kept = new Set(deployments.filter((one) => providerOf(one) && !isReplaced(one)).map(providerOf));
  return {
    deployments: deployments.filter(isReplaced).map((deployment): GoDeployment => {
      const { namespace = "", name } = deployment.metadata;
      const provider = providerOf(deployment);
      const lease = leases.find(({ metadata }) => metadata.name === replaced.get(provider))?.metadata.name;
      return { namespace, name, provider, replicas: replicasOf(deployment), lease };
    }),
    webhooks: webhooks.flat().filter(isReplaced).map(manifestOf),
    // With every CRD that `install --take-over-crds` would replace, now or later.
    crds: crds
      .filter((crd) => !isIronherds(crd) && (isReplaced(crd) || registry.kind(storedTypeOf(crd))))
      .map(manifestOf),
    kept: [...kept].map((provider) => ({ provider, crds: crds.filter((crd) => providerOf(crd) === provider) })),
  };
}

function versionMismatches({ crds }: Saved, registry: KindRegistry): string[] {
  return crds.map(storedTypeOf).flatMap((stored) => {
    const { version = stored.version } = registry.kind(stored) ?? {};
    const ours = registry.providerOf(stored);
    const remedy = `upgrade its Go provider first${ours ? `, or use --without-provider ${ours.name}` : ""}`;
    const problem = `${stored.plural} are stored as ${stored.version}, and Ironherd needs ${version}: ${remedy}`;
    return version === stored.version ? [] : [problem];
  });
}

/** Throws for what no consent can make safe. */
export async function assertPossible(job: Job, found: Saved): Promise<void> {
  const { deployments } = found;
  const unlabelled = (await heldGoLeases(job, job.signal)).filter(
    ({ metadata }) => !deployments.some(({ lease }) => lease === metadata.name),
  );
  const places = [Deployment, CustomResourceDefinition, ...WEBHOOK_TYPES].map((type) => ({ type }));
  refuseFor([
    ...(deployments.some(({ provider }) => provider === CORE_COUNTERPART.name)
      ? []
      : [`no Deployment has the label ${Label.provider}=${CORE_COUNTERPART.name}: there is nothing to take over`]),
    ...unlabelled.map((lease) => `${titleOf(lease)} is held by no Deployment that has the label ${Label.provider}`),
    ...versionMismatches(found, job.registry),
    ...(await missingRights(siteOf(job), places, ["create", "patch", "delete"])),
  ]);
}
