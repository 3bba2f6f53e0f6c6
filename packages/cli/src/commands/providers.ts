import { chooseStore } from "@ironherd/core/engine";
import { type GlobalOptions, loadRegistry } from "../context.ts";
import { isData, print, printData, renderTable } from "../output/data.ts";

export default async function providers(options: GlobalOptions): Promise<void> {
  const registry = await loadRegistry(options, chooseStore(options, process.env).home);
  const rows = registry.providers.map(({ name, description, kinds }) => ({
    name,
    description,
    kinds: kinds.map(({ kind }) => kind),
  }));
  if (isData(options.output)) return printData(rows, options.output);
  print(
    renderTable([
      ["NAME", "KINDS", "DESCRIPTION"],
      ...rows.map(({ name, kinds, description }) => [name, kinds.join(", "), description]),
    ]),
  );
}
