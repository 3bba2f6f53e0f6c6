import { crdOf, InputError, installCrds } from "@ironherd/core";
import { asList, formatData, isData, note, print, printData } from "../output/data.ts";
import { type GlobalOptions, loadRegistry, Session } from "../session.ts";

async function printCrds(options: GlobalOptions): Promise<void> {
  const crds = (await loadRegistry(options, "kubernetes")).kinds.map(crdOf);
  if (options.output === "json") return printData(asList(crds), "json");
  print((await Promise.all(crds.map((crd) => formatData(crd, "yaml")))).join("\n---\n"));
}

export default async function install(options: GlobalOptions & { print?: boolean }): Promise<void> {
  if (options.print) return printCrds(options);
  await Session.with(options, async ({ store, registry, location }) => {
    if (store.home === "embedded")
      throw new InputError(`${location} needs no installation; name a cluster with --kubeconfig`);
    note(`Target: ${location}`);
    const installed = await installCrds(store, registry);
    if (isData(options.output)) return printData(installed, options.output);
    for (const { name, result } of installed) {
      print(
        `CustomResourceDefinition/${name} ${result === "foreign" ? "belongs to another installation, and is left as it is" : result}`,
      );
    }
  });
}
