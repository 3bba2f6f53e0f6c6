// Keeps `openshift-config-managed/kube-cloud-config` in step with the Infrastructure named "cluster".

import * as z from "zod";
import { InputError } from "../../../api/errors.ts";
import { readJson } from "../../../api/json.ts";
import { ConfigMap, Namespace } from "../../../api/kinds/builtin.ts";
import { type Finding, ManifestError, parseSource, type Source } from "../../../api/manifest/documents.ts";
import { Annotation } from "../../../api/names.ts";
import { annotationOf, type Draft, isDeleting, keyOf, type Manifest, sameKind, typeOf } from "../../../api/object.ts";
import { formatProblem, validate } from "../../../api/validate.ts";
import type { Controller, ReconcileContext } from "../../../runtime/controller.ts";
import { done } from "../../../runtime/work-queue.ts";
import { pauseOf } from "../../../sdk/context.ts";
import { defineProvider } from "../../../sdk/provider.ts";
import type { Registry } from "../../../sdk/registry.ts";
import { catchingUp, Obstacle, type Read, readerOf, wordsOf } from "../derived.ts";
import { changedFacts, fixedFactsOf, Infrastructure } from "../kinds/infrastructure.ts";
import { renderCloudConfig } from "./render.ts";

const SINGLETON = "cluster";
const SOURCES = "openshift-config";
const RESULT = { namespace: "openshift-config-managed", name: "kube-cloud-config" };

/** Undefined where it would be empty. */
async function resultFor(read: Read, registry: Registry, infrastructure: Pick<Infrastructure, "spec" | "status">) {
  const { name, key = "" } = infrastructure.spec?.cloudConfig ?? {};
  const { platform } = registry.providerOfPlatform(fixedFactsOf(infrastructure).platform) ?? {};
  const ref = { namespace: SOURCES, name: name ?? "" };
  const source = name ? { ref, key, configMap: await read<ConfigMap>(ConfigMap, ref) } : undefined;
  const settings = platform && infrastructure.status?.platformStatus?.[platform.field];
  const { data, binaryData } = await renderCloudConfig(source, platform, { settings });
  return (data ?? binaryData) && ({ metadata: RESULT, data, binaryData } satisfies Draft<ConfigMap>);
}

const storedFacts = z.object({ platform: z.string().optional(), infrastructureName: z.string().optional() });

/** OpenShift's CRD lets these change, so what was first seen is kept on the object. */
async function holdFacts({ objects }: ReconcileContext, infrastructure: Infrastructure): Promise<void> {
  const first = readJson(annotationOf(infrastructure, Annotation.fixedFacts), storedFacts) ?? {};
  const now = fixedFactsOf(infrastructure);
  const [changed] = changedFacts(first, now);
  if (changed) throw new Obstacle(`The ${changed} cannot be changed: set it back to ${first[changed]}`);
  await objects.patch(Infrastructure, infrastructure, {
    metadata: { annotations: { [Annotation.fixedFacts]: JSON.stringify(now) } },
  });
}

async function keepResult(ctx: ReconcileContext, registry: Registry, infrastructure: Infrastructure): Promise<void> {
  const { objects } = ctx;
  await holdFacts(ctx, infrastructure);
  const wanted = await resultFor(readerOf(ctx), registry, infrastructure);
  const present = await objects.get(ConfigMap, RESULT);
  if (present && wanted) await objects.patch(ConfigMap, present, catchingUp(present, wanted, ["data", "binaryData"]));
  else if (present) await objects.delete(ConfigMap, present);
  else if (wanted) {
    const metadata = { name: RESULT.namespace };
    if (!(await objects.get(Namespace, metadata))) await objects.create(Namespace, { metadata });
    await objects.create(ConfigMap, wanted);
  }
}

/** An Infrastructure has no conditions, so a problem is told in an event. The last good result stays. */
const controller = (registry: Registry): Controller<Infrastructure> => ({
  name: "kube-cloud-config",
  type: Infrastructure,
  async reconcile(infrastructure, ctx) {
    if (infrastructure.metadata.name !== SINGLETON || isDeleting(infrastructure) || pauseOf(infrastructure, undefined))
      return done;
    const message = await keepResult(ctx, registry, infrastructure).catch(wordsOf);
    if (message) await ctx.event({ type: "Warning", reason: "InvalidCloudConfig", message });
    return done;
  },
});

/** Loaded only when asked for: OpenShift runs its own, and tools take the mere presence of its API for OpenShift. */
export const cloudConfigProvider = defineProvider({
  name: "cloud-config",
  description: "Keeps OpenShift's kube-cloud-config in step with its Infrastructure.",
  kinds: [Infrastructure],
  controllers: (_, registry) => [controller(registry)],
});

/** The ConfigMap that the controller would keep for these files. Undefined where it would keep none. */
export async function renderKubeCloudConfig(
  sources: readonly Source[],
  registry: Registry,
): Promise<Manifest | undefined> {
  const findings: Finding[] = [];
  const objects = sources.flatMap((source) => parseSource(source, findings));
  const find = (kind: typeof ConfigMap | typeof Infrastructure, key: string) =>
    objects.findLast(({ value }) => {
      const { apiVersion = "", kind: name = "", metadata } = value as Partial<Manifest>;
      return (
        metadata && sameKind(typeOf({ apiVersion: String(apiVersion), kind: name }), kind) && keyOf(metadata) === key
      );
    });
  const found = find(Infrastructure, SINGLETON);
  const infrastructure = found?.value as Infrastructure | undefined;
  for (const part of ["spec", "status"] as const)
    for (const problem of validate(Infrastructure[part]!, infrastructure?.[part] ?? {}, [part]).problems)
      findings.push({ file: found!.file, line: found!.lineOf(problem.path), message: formatProblem(problem) });
  if (findings.length > 0) throw new ManifestError(findings);
  if (!infrastructure) throw new InputError(`the input has no Infrastructure named "${SINGLETON}"`);

  const read: Read = async (_, ref) => find(ConfigMap, keyOf(ref))?.value as never;
  const result = await resultFor(read, registry, infrastructure).catch((error: unknown) => {
    throw new InputError(wordsOf(error));
  });
  return result && { apiVersion: "v1", kind: ConfigMap.kind, ...result };
}
