// The control plane of a class's Cluster, with its machine template and its health check.

import { revert } from "../../api/conversion.ts";
import { differences } from "../../api/differences.ts";
import { combinePatches, type Fields, nonEmpty, valueAt } from "../../api/json.ts";
import { Label, typeOf } from "../../api/meta.ts";
import type { KubeObject, Manifest } from "../../api/object.ts";
import { reference, type TypedReference } from "../../api/schema.ts";
import { merged } from "../../sdk/derived.ts";
import { CONTROL_PLANE_FROM_V1BETA1 } from "../../sdk/kinds/control-plane.ts";
import { healthCheckFor } from "./health-check.ts";
import { ownLabels } from "./names.ts";
import { nameFor } from "./rendering.ts";
import { type Derived, mergedMetadata, referenceTo, type Scope } from "./scope.ts";
import { concealed, type Copy, copyTemplates } from "./templates.ts";
import { publicMetadata } from "./variables.ts";

/** Under either contract. */
export function machineTemplateOf(controlPlane: KubeObject | undefined): TypedReference | undefined {
  const earlier = valueAt(controlPlane, ["spec", "machineTemplate", "infrastructureRef"]) as Manifest | undefined;
  const ref = earlier
    ? { ...earlier, apiGroup: typeOf(earlier).group }
    : valueAt(controlPlane, ["spec", "machineTemplate", "spec", "infrastructureRef"]);
  return reference.safeParse(ref).data;
}

/** The fields that no control plane replaces Machines for. Any other counts as a replacement. */
const IN_PLACE =
  /^spec\.(replicas|remediation|rollout\.strategy|rolloutStrategy|machineNaming|machineTemplate\.(metadata|(spec\.)?(deletion|taints|readinessGates|node\w+Timeout)))/;

async function inItsContract(scope: Scope, part: Manifest, spec: Fields, template: Copy | undefined): Promise<Fields> {
  if ((await scope.read.contractOf?.(typeOf(part))) !== "v1beta1") return spec;
  const versionOf = () => typeOf(template!.object).version;
  const { namespace } = part.metadata;
  return revert({ ...part, spec }, CONTROL_PLANE_FROM_V1BETA1, part.apiVersion, { versionOf, namespace })
    .spec as Fields;
}

export async function expandControlPlane(scope: Scope) {
  const { cluster, version } = scope;
  const [ofClass, own = {}] = [scope.class.spec.controlPlane, scope.topology.controlPlane];
  const source = scope.class.templateOf(ofClass);
  const present = await scope.currentPart(source, cluster.spec.controlPlaneRef);
  const name =
    present?.metadata.name ??
    nameFor(cluster, "the control plane", ofClass.naming?.template || "{{ .cluster.name }}-{{ .random }}");
  const marks = mergedMetadata(ofClass.metadata, own.metadata, { labels: ownLabels(cluster) });
  const part = scope.partFrom(source, name, marks);

  const patch = (template: typeof source, [templateName]: string[]) => {
    const machineTemplate = templateName && { infrastructureRef: { name: templateName } };
    const controlPlane = {
      name,
      version,
      replicas: own.replicas,
      metadata: publicMetadata(part.metadata),
      machineTemplate,
    };
    return scope.patched(template, "controlPlane", own.variables?.overrides, { controlPlane });
  };
  const requests = ofClass.machineInfrastructure
    ? [{ source: scope.class.templateOf(ofClass.machineInfrastructure), current: machineTemplateOf(present) }]
    : [];
  const templates = await copyTemplates(scope, requests, { prefix: `${cluster.metadata.name}-`, patch });
  const [template] = templates;

  const machineSpec = nonEmpty({
    infrastructureRef: template && referenceTo(template),
    deletion: nonEmpty({ ...ofClass.deletion, ...own.deletion }),
    readinessGates: own.readinessGates ?? ofClass.readinessGates,
    taints: own.taints ?? ofClass.taints,
  });
  const machineTemplate = nonEmpty({ metadata: template && marks, spec: machineSpec });
  const declared = { version, replicas: own.replicas, rollout: nonEmpty(own.rollout), machineTemplate };
  const spec = combinePatches(
    patch(
      source,
      templates.map(({ object }) => object.metadata.name),
    ),
    await inItsContract(scope, part, declared, template),
  );
  const object = { ...part, spec };

  const edits = present
    ? differences(present.spec, merged(object, present).spec, "spec").filter(({ field }) => !IN_PLACE.test(field))
    : [];
  const shown = edits
    .filter(({ field }) => !field.includes(".infrastructureRef."))
    .map((edit) => (edit.field === "spec.version" ? edit : concealed(edit)));
  const controlPlane: Derived = {
    object,
    merges: true,
    present,
    replaces: edits.length > 0,
    causes: template?.changes.length ? [...template.changes, ...shown] : undefined,
    whileHeld: ["spec.replicas"],
  };
  const checks = await healthCheckFor(
    scope,
    name,
    { [Label.controlPlane]: "" },
    { ofClass: ofClass.healthCheck, own: own.healthCheck },
  );
  return { main: controlPlane, templates, checks };
}

export interface Expanded {
  main: Derived;
  /** What `main` names, and so is written before it. */
  templates: Derived[];
  checks: Derived[];
}
