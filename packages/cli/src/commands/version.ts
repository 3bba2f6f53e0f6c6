import { createRequire } from "node:module";
import { installedImages } from "@ironherd/core/engine";
import { CommandContext, type GlobalOptions } from "../context.ts";
import { isData, print, printData } from "../output/data.ts";
import { VERSION } from "../version.ts";

const { version: core } = createRequire(import.meta.url)("@ironherd/core/package.json") as { version: string };

export default async function version(options: GlobalOptions & { client?: boolean }): Promise<void> {
  const own = { client: VERSION, core, node: process.versions.node };
  const managers = options.client
    ? undefined
    : await CommandContext.with(options, ({ store }) => installedImages(store));
  if (isData(options.output)) return printData({ ...own, managers }, options.output);
  print(`Client Version: ${VERSION} (core ${core}, Node ${own.node})`);
  if (managers) print(`Manager Image: ${managers.join(", ") || "none is installed"}`);
}
