// Fills in a cluster template, as `clusterctl generate cluster` does.

import { fileURLToPath } from "node:url";
import { isMap, parseAllDocuments, Scalar } from "yaml";
import { InputError } from "../api/errors.ts";
import { Namespace } from "../api/kinds/builtin.ts";
import { type Finding, ManifestError, parseSource, readSources, type Source } from "../api/manifest/documents.ts";
import { type Environment, substitute, type Variable, variablesIn } from "../api/manifest/substitute.ts";
import { MAX_LABEL_LENGTH, sameKind, typeOf } from "../api/meta.ts";
import { namespaceName, objectName } from "../api/schema.ts";
import { validate } from "../api/validate.ts";
import type { KindRegistry } from "../sdk/provider.ts";

export interface TemplateValues {
  clusterName: string;
  /** Written into every object. Without it they are left as the template has them. */
  namespace?: string;
  kubernetesVersion?: string;
  controlPlaneMachineCount?: number;
  workerMachineCount?: number;
  /** For all other variables, and for those above that are not given. */
  env: Environment;
}

/** A template that a provider ships. */
export async function readTemplate(
  { providers }: KindRegistry,
  providerName: string,
  flavor = "default",
): Promise<Source> {
  const offering = providers.filter(({ templates }) => templates);
  const { templates } = offering.find(({ name }) => name === providerName) ?? {};
  if (!templates) {
    const names = offering.map(({ name }) => name).join(", ");
    throw new InputError(`no loaded provider called ${providerName} has templates; these have: ${names}`);
  }
  const url = Object.hasOwn(templates, flavor) ? templates[flavor] : undefined;
  if (!url)
    throw new InputError(`${providerName} has no flavor ${flavor}; it has: ${Object.keys(templates).join(", ")}`);
  const [source] = await readSources([fileURLToPath(url)]);
  return { ...source!, name: `the ${flavor} template of ${providerName}` };
}

function environmentFor(values: TemplateValues): Environment {
  const { clusterName, namespace, env } = values;
  const [problem] = [
    ...validate(objectName.max(MAX_LABEL_LENGTH), clusterName, ["the cluster's name"]).problems,
    ...validate(namespaceName.optional(), namespace, ["the namespace"]).problems,
  ];
  if (problem) throw new InputError(`${problem.path[0]} ${problem.message}`);
  return {
    ...env,
    CLUSTER_NAME: clusterName,
    NAMESPACE: namespace ?? "default",
    KUBERNETES_VERSION: values.kubernetesVersion ?? env.KUBERNETES_VERSION,
    CONTROL_PLANE_MACHINE_COUNT: String(values.controlPlaneMachineCount ?? env.CONTROL_PLANE_MACHINE_COUNT ?? 1),
    WORKER_MACHINE_COUNT: String(values.workerMachineCount ?? env.WORKER_MACHINE_COUNT ?? 0),
  };
}

/** In order of name. No value is taken from the environment, where credentials may be. */
export function templateVariables(template: Source, values: TemplateValues): Variable[] {
  const known = environmentFor({ ...values, env: {} });
  return variablesIn([template]).map((variable) => {
    const value = known[variable.name];
    return value === undefined ? variable : { name: variable.name, required: false, default: value };
  });
}

/** Every scalar is read as text, so that each comes out as it was written, and comments stay. */
function inNamespace(text: string, namespace: string, registry: KindRegistry): string {
  const parsed = parseAllDocuments(text, { schema: "failsafe", uniqueKeys: false });
  const documents = parsed.filter(({ contents }) => isMap(contents));
  for (const document of documents) {
    const type = typeOf({ apiVersion: String(document.get("apiVersion")), kind: String(document.get("kind")) });
    if (!isMap(document.get("metadata")) || sameKind(type, Namespace) || registry.kind(type)?.namespaced === false)
      continue;
    document.setIn(["metadata", "namespace"], Object.assign(new Scalar(namespace), { type: Scalar.QUOTE_DOUBLE }));
  }
  return documents.map((document) => document.toString({ lineWidth: 0, directives: false })).join("---\n");
}

/** The filled-in text, and the objects in it. Throws a `ManifestError` that names every missing variable. */
export function generateCluster(template: Source, values: TemplateValues, registry: KindRegistry) {
  const read = (source: Source) => {
    const findings: Finding[] = [];
    const objects = parseSource(source, findings).map(({ value }) => value);
    if (findings.length > 0) throw new ManifestError(findings);
    return { text: source.text, objects };
  };
  const filled = read(substitute([template], environmentFor(values))[0]!);
  if (filled.objects.length === 0) throw new InputError(`${template.name} declares no object`);
  const { namespace } = values;
  return namespace === undefined ? filled : read({ ...template, text: inNamespace(filled.text, namespace, registry) });
}
