import { generateHostedCluster, type HostedValues } from "@ironherd/core/engine";
import { type GlobalOptions, loadRegistry } from "../context.ts";
import { formatObjects } from "../output/data.ts";
import { emit } from "../output/file.ts";

type Options = GlobalOptions &
  Omit<HostedValues, "name" | "files" | "env"> &
  Omit<HostedValues["files"], "kubeconfig"> & { controlPlaneKubeconfig: string; writeTo?: string };

export default async function generateHosted(options: Options, name: string): Promise<void> {
  const files = { ...options, kubeconfig: options.controlPlaneKubeconfig };
  const registry = await loadRegistry(options, "embedded");
  const objects = await generateHostedCluster({ ...options, name, files, env: process.env }, registry);
  await emit(await formatObjects(objects, options.output), options.writeTo);
}
