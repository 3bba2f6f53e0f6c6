import {
  generateCluster,
  readSources,
  readTemplate,
  type Registry,
  type Source,
  templateVariables,
} from "@ironherd/core/engine";
import { type ConfigMap, InputError } from "@ironherd/core/provider";
import { type GlobalOptions, loadRegistry, CommandContext } from "../context.ts";
import { asList, formatData, isData, print, printData, renderTable } from "../output/data.ts";
import { emit } from "../output/file.ts";

interface Options extends GlobalOptions {
  infrastructure?: string;
  flavor?: string;
  from?: string;
  fromConfigMap?: string;
  fromConfigMapNamespace?: string;
  fromConfigMapKey: string;
  kubeconfigContext?: string;
  targetNamespace?: string;
  kubernetesVersion?: string;
  controlPlaneMachineCount?: number;
  workerMachineCount?: number;
  listVariables?: boolean;
  writeTo?: string;
}

async function fromConfigMap(options: Options, name: string): Promise<Source> {
  const { fromConfigMapKey: key, fromConfigMapNamespace: namespace } = options;
  let text: string | undefined;
  await CommandContext.with(
    { ...options, namespace, context: options.kubeconfigContext ?? options.context },
    async (context) => {
      text = ((await context.find("configmap", name)).object as ConfigMap).data?.[key];
    },
  );
  if (text === undefined) throw new InputError(`the ConfigMap ${name} has no key "${key}"`);
  return { name: `ConfigMap ${name}`, text };
}

async function chooseTemplate(options: Options, registry: Registry): Promise<Source> {
  const { infrastructure, flavor, from } = options;
  if (infrastructure !== undefined) return readTemplate(registry, infrastructure, flavor);
  if (options.fromConfigMap !== undefined) return fromConfigMap(options, options.fromConfigMap);
  if (from === undefined) throw new InputError("say which template: --infrastructure PROVIDER or --from FILE");
  if (/^https?:/.test(from))
    throw new InputError("--from takes a file, or - for standard input: download the template first");
  const sources = await readSources([from]);
  if (sources.length > 1) throw new InputError(`--from takes one file, and ${from} holds several`);
  return sources[0]!;
}

export default async function generate(options: Options, clusterName: string): Promise<void> {
  const { output, writeTo } = options;
  // Nothing runs here, so the simulated provider's template is available for any target.
  const registry = await loadRegistry(options, "embedded");
  const template = await chooseTemplate(options, registry);
  const values = { ...options, clusterName, namespace: options.targetNamespace ?? options.namespace, env: process.env };

  if (options.listVariables) {
    const variables = templateVariables(template, values);
    if (isData(output)) return printData(variables, output);
    const rows = variables.map((variable) => [variable.name, variable.required ? "yes" : "no", variable.default ?? ""]);
    return print(renderTable([["VARIABLE", "REQUIRED", "DEFAULT"], ...rows]));
  }
  const { text, objects } = generateCluster(template, values, registry);
  await emit(output === "json" ? await formatData(asList(objects), output) : text, writeTo);
}
