import { readSources, renderKubeCloudConfig } from "@ironherd/core/engine";
import { type GlobalOptions, loadRegistry } from "../context.ts";
import { note, printData } from "../output/data.ts";

export default async function render(options: GlobalOptions & { filename: string[] }): Promise<void> {
  const registry = await loadRegistry(options, "kubernetes");
  const configMap = await renderKubeCloudConfig(await readSources(options.filename), registry);
  if (configMap) await printData(configMap, options.output === "json" ? "json" : "yaml");
  else note("The cloud config is empty, so there is no ConfigMap.");
}
