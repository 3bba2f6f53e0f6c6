// Keeps `openshift-config-managed/kube-cloud-config` in step with the Infrastructure named "cluster".

import * as z from "zod";
import { InputError } from "../../../api/errors.ts";
import { readJson } from "../../../api/json.ts";
import { ConfigMap, Namespace } from "../../../api/kinds/builtin.ts";
import { type Finding, ManifestError, parseSource, type Source } from "../../../api/manifest/documents.ts";
import { annotationOf, keyOf, sameKind, typeOf } from "../../../api/meta.ts";
import type { Draft, Manifest } from "../../../api/object.ts";
import { formatProblem, validate } from "../../../api/validate.ts";
import { defineController } from "../../../reconciler/define-controller.ts";
import { type Read, readFrom } from "../../../reconciler/read.ts";
import { asWaiting, WaitingError } from "../../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../../runtime/controller.ts";
import { done } from "../../../runtime/work-queue.ts";
import { applyDerived, typeMeta } from "../../../sdk/derived.ts";
import { defineProvider, type KindRegistry } from "../../../sdk/provider.ts";
import { changedFacts, fixedFactsOf, Infrastructure } from "../kinds/infrastructure.ts";
import { HostedAnnotation } from "../names.ts";
import { renderCloudConfig } from "./render.ts";

const SINGLETON = "cluster";
const SOURCES = "openshift-config";
const RESULT = { namespace: "openshift-config-managed", name: "kube-cloud-config" };

/** Undefined where it would be empty. */
async function resultFor(
  read: Pick<Read, "get">,
  registry: KindRegistry,
  infrastructure: Pick<Infrastructure, "spec" | "status">,
) {
  const { name, key = "" } = infrastructure.spec?.cloudConfig ?? {};
  const { platform } = registry.providerOfPlatform(fixedFactsOf(infrastructure).platform) ?? {};
  const ref = { namespace: SOURCES, name: name ?? "" };
  const source = name ? { ref, key, configMap: await read.get(ConfigMap, ref) } : undefined;
  const settings = platform && infrastructure.status?.platformStatus?.[platform.field];
  const { data, binaryData } = await renderCloudConfig(source, platform, { settings });
  return (data ?? binaryData) && ({ metadata: RESULT, data, binaryData } satisfies Draft<ConfigMap>);
}

const storedFacts = z.object({ platform: z.string().optional(), infrastructureName: z.string().optional() });

/** Records the first values of the fixed fields and rejects later changes, which OpenShift's CRD allows. */
async function recordFixedFacts({ objects }: ReconcileContext, infrastructure: Infrastructure): Promise<void> {
  const first = readJson(annotationOf(infrastructure, HostedAnnotation.fixedFacts), storedFacts) ?? {};
  const now = fixedFactsOf(infrastructure);
  const [changed] = changedFacts(first, now);
  if (changed) throw new WaitingError(`The ${changed} cannot be changed: set it back to ${first[changed]}`);
  const annotations = { [HostedAnnotation.fixedFacts]: JSON.stringify(now) };
  await objects.patch(Infrastructure, infrastructure, { metadata: { annotations } });
}

async function applyResult(ctx: ReconcileContext, registry: KindRegistry, infrastructure: Infrastructure) {
  const { objects } = ctx;
  await recordFixedFacts(ctx, infrastructure);
  const wanted = await resultFor(readFrom(ctx), registry, infrastructure);
  if (!wanted) {
    const present = await objects.get(ConfigMap, RESULT);
    return present && objects.delete(ConfigMap, present);
  }
  const metadata = { name: RESULT.namespace };
  const exists = (await objects.get(ConfigMap, RESULT)) ?? (await objects.get(Namespace, metadata));
  if (!exists) await objects.create(Namespace, { metadata });
  await applyDerived(ctx, { object: { ...typeMeta(ConfigMap), ...wanted }, owns: ["data", "binaryData"] });
}

/** An Infrastructure has no conditions, so a problem becomes an event. The last good result stays. */
const controller = (registry: KindRegistry) =>
  defineController({
    name: "kube-cloud-config",
    for: Infrastructure,
    pause: "skip",
    async reconcile(infrastructure, ctx) {
      if (infrastructure.metadata.name !== SINGLETON) return done;
      const blocked = await applyResult(ctx, registry, infrastructure).catch(asWaiting);
      if (blocked) await ctx.event({ type: "Warning", reason: "InvalidCloudConfig", message: blocked.message });
      return done;
    },
  });

/** Opt-in: OpenShift runs its own controller, and tools treat any cluster that serves this API as OpenShift. */
export const cloudConfigProvider = defineProvider({
  name: "cloud-config",
  description: "Keeps OpenShift's kube-cloud-config in step with its Infrastructure.",
  kinds: [Infrastructure],
  controllers: (_, registry) => [controller(registry)],
});

/** The ConfigMap that the controller would keep for these files. Undefined where it would keep none. */
export async function renderKubeCloudConfig(
  sources: readonly Source[],
  registry: KindRegistry,
): Promise<Manifest | undefined> {
  const findings: Finding[] = [];
  const objects = sources.flatMap((source) => parseSource(source, findings));
  const find = (kind: typeof ConfigMap | typeof Infrastructure, key: string) =>
    objects.findLast(({ value }) => {
      const { apiVersion = "", kind: name = "", metadata } = value as Partial<Manifest>;
      const type = typeOf({ apiVersion: String(apiVersion), kind: name });
      return metadata && sameKind(type, kind) && keyOf(metadata) === key;
    });
  const found = find(Infrastructure, SINGLETON);
  const infrastructure = found?.value as Infrastructure | undefined;
  for (const part of ["spec", "status"] as const)
    for (const problem of validate(Infrastructure[part]!, infrastructure?.[part] ?? {}, [part]).problems)
      findings.push({ file: found!.file, line: found!.lineOf(problem.path), message: formatProblem(problem) });
  if (findings.length > 0) throw new ManifestError(findings);
  if (!infrastructure) throw new InputError(`the input has no Infrastructure named "${SINGLETON}"`);

  const read: Pick<Read, "get"> = { get: async (_, ref) => find(ConfigMap, keyOf(ref))?.value as never };
  const result = await resultFor(read, registry, infrastructure).catch((error: unknown) => {
    throw new InputError(asWaiting(error).message);
  });
  return result && { apiVersion: "v1", kind: ConfigMap.kind, ...result };
}
