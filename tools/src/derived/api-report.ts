// What each package exports, with every type that its exports mention.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CompilerState, Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { inSandbox } from "../process/sandbox.ts";
import type { Package } from "./packages.ts";

/** A kind's fields are compared in the reference, where a person can read them. */
const SCHEMA_VALUE = /^((?:export )?const \w+: (?:Kind\w*|(?:z\.)?Zod\w+))<[^]*/;

function tidied(report: string): string {
  const declarations = report.replaceAll("\r\n", "\n").split("```ts\n")[1]?.split("```")[0] ?? "";
  return declarations
    .replaceAll(/^\s*(\/\/|import ).*\n/gm, "")
    .split(/^(?=(?:export )?(?:const|function|class|interface|type|default) )/m)
    .map((declaration) => declaration.replace(SCHEMA_VALUE, "$1<...>;\n"))
    .join("")
    .replaceAll(/\n{2,}/g, "\n")
    .trim();
}

export async function apiReports(packages: readonly Package[]): Promise<[path: string, text: string][]> {
  const entries = packages.flatMap(({ folder, manifest }) =>
    Object.entries(manifest.exports)
      .filter(([, file]) => file.endsWith(".js"))
      .map(([subpath, file]) => ({
        folder,
        name: join(manifest.name, subpath),
        types: join(folder, file.replace(/js$/, "d.ts")),
      })),
  );
  return inSandbox("api", async (sandbox) => {
    const compilerOptions = { module: "nodenext", skipLibCheck: true, types: ["node"] };
    const overrideTsconfig = { compilerOptions, files: entries.map(({ types }) => types) };
    let compilerState: CompilerState | undefined;
    const reports = entries.map(({ folder, name, types }): [string, string] => {
      const reportFileName = name.replace("@ironherd/", "").replace("/", "-");
      const where = { reportFolder: sandbox.path(""), reportTempFolder: sandbox.path("temporary") };
      const config = ExtractorConfig.prepare({
        configObject: {
          projectFolder: folder,
          mainEntryPointFilePath: types,
          compiler: { overrideTsconfig },
          apiReport: { enabled: true, includeForgottenExports: true, reportFileName, ...where },
        },
        configObjectFullPath: undefined,
        packageJsonFullPath: join(folder, "package.json"),
      });
      compilerState ??= CompilerState.create(config);
      const messageCallback = (message: { handled: boolean }) => void (message.handled = true);
      if (!Extractor.invoke(config, { localBuild: true, compilerState, messageCallback }).succeeded)
        throw new Error(`cannot read the types of ${name}`);
      return [
        `api/${reportFileName}.txt`,
        `${tidied(readFileSync(sandbox.path(`${reportFileName}.api.md`), "utf8"))}\n`,
      ];
    });
    await sandbox.close();
    return reports;
  });
}
