import { existsSync } from "node:fs";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { helmChartOf, install, type Installation, installationManifests, type Registry } from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { CommandContext, type GlobalOptions, loadRegistry, providersOf } from "../context.ts";
import { formatObjects, isData, note, print, printData } from "../output/data.ts";
import { VERSION } from "../version.ts";

export interface InstallOptions extends GlobalOptions {
  print?: boolean;
  chart?: string;
  crdsOnly?: boolean;
  takeOverCrds?: boolean;
  image?: string;
  webhook: boolean;
  webhookUrl?: string;
}

export function installationOf(options: InstallOptions, registry: Registry): Installation {
  const { crdsOnly, image = `ironherd:${VERSION}`, namespace, webhook, webhookUrl: url } = options;
  const { providers, withoutProviders } = providersOf(options);
  const args = [
    ...providers.map((name) => `--provider=${name}`),
    ...withoutProviders.map((name) => `--without-provider=${name}`),
  ];
  return { registry, manager: crdsOnly ? undefined : { image, namespace, args, webhook: url ? { url } : webhook } };
}

async function writeChart(options: InstallOptions, folder: string): Promise<void> {
  if (existsSync(folder) && (await readdir(folder)).length > 0)
    throw new InputError(`${folder} is not empty: give --chart a new folder`);
  const { registry, manager } = installationOf(options, await loadRegistry(options, "kubernetes"));
  for (const [path, text] of helmChartOf({ registry, manager: manager! }, VERSION)) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), text);
  }
  note(`Wrote the chart ${folder}. Its values are namespace, image, replicas and resources.`);
}

export default async function run(options: InstallOptions): Promise<void> {
  if (options.chart !== undefined) return writeChart(options, options.chart);
  const { output, crdsOnly, takeOverCrds } = options;
  if (options.print) {
    const registry = await loadRegistry(options, "kubernetes");
    return print(await formatObjects(installationManifests(installationOf(options, registry)), output));
  }
  await CommandContext.with(options, async ({ store, registry, location }) => {
    if (store.home === "embedded")
      throw new InputError(`${location} needs no installation; name a cluster with --kubeconfig`);
    note(`Target: ${location}`);
    const installed = await install(store, installationOf(options, registry), { takeOverCrds });
    if (isData(output))
      await printData(crdsOnly ? installed.map(({ name, result }) => ({ name, result })) : installed, output);
    else
      for (const { kind, name, result } of installed)
        print(
          `${kind}/${name} ${result === "foreign" ? "belongs to another installation, and is left as it is" : result}`,
        );

    const kinds = new Set(registry.kinds.map(({ plural, group }) => `${plural}.${group}`));
    if (installed.some(({ name, result }) => result === "foreign" && kinds.has(name)))
      note("Ironherd works on those CRDs as they are. --take-over-crds replaces them, and keeps their objects.");
    if (!crdsOnly && !options.image)
      note(`No image is published: build ironherd:${VERSION} from the Dockerfile, or name your own with --image.`);
  });
}
