// What `up` and `plan` check in a class beyond its schema: its Go templates, its variables and its selectors.

import type { Problem } from "../../api/errors.ts";
import type { Path } from "../../api/json.ts";
import { type ClassSpec, type ClusterClass, jsonPatchesOf, workerClassesOf } from "../../api/kinds/cluster-class.ts";
import { didYouMean } from "../../api/words.ts";
import { selects, type Use, variablePath } from "./patches.ts";
import { schemaProblems } from "./schema/schema.ts";
import { parseTemplate, TemplateError } from "./template/template.ts";

function syntaxProblems(text: string | undefined, ...path: Path): Problem[] {
  try {
    if (text !== undefined) parseTemplate(text);
    return [];
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    return [{ path, message: `is not a valid template: ${error.message}` }];
  }
}

function templateProblems(spec: ClassSpec): Problem[] {
  const { infrastructure, controlPlane, workers, patches = [] } = spec;
  const naming = (part: Pick<typeof infrastructure, "naming">, ...path: Path) =>
    syntaxProblems(part.naming?.template, "spec", ...path, "naming", "template");
  return [
    ...naming(infrastructure, "infrastructure"),
    ...naming(controlPlane, "controlPlane"),
    ...workerClassesOf({ workers }).flatMap(({ pool, path }) => naming(pool, ...path)),
    ...patches.flatMap(({ enabledIf }, index) => syntaxProblems(enabledIf, "spec", "patches", index, "enabledIf")),
    ...jsonPatchesOf(spec).flatMap(({ operation, path }) =>
      syntaxProblems(operation.valueFrom?.template, ...path, "valueFrom", "template"),
    ),
  ];
}

function undefinedVariables(spec: ClassSpec): Problem[] {
  const known = ["builtin", ...(spec.variables ?? []).map(({ name }) => name)];
  return jsonPatchesOf(spec).flatMap(({ operation, path }) => {
    const name = String(variablePath(operation.valueFrom?.variable ?? "builtin")[0]);
    const message = `names ${name}, which the class does not define${didYouMean(name, known)}`;
    return known.includes(name) ? [] : [{ path: [...path, "valueFrom", "variable"], message }];
  });
}

/** Such a patch would be ignored in silence. The usual cause is another API version than that of the `templateRef`. */
function idleSelectors({ infrastructure, controlPlane, workers, patches = [] }: ClassSpec): Problem[] {
  const uses: [typeof controlPlane.machineInfrastructure, Use][] = [
    [infrastructure, "infrastructureCluster"],
    [controlPlane, "controlPlane"],
    [controlPlane.machineInfrastructure, "controlPlane"],
  ];
  for (const { pool, list } of workerClassesOf({ workers }))
    for (const holder of [pool.bootstrap, pool.infrastructure]) uses.push([holder, { poolClass: pool.class, list }]);
  const message = "matches no template of the class: its apiVersion and kind must be those of a templateRef";
  return patches.flatMap(({ definitions = [] }, first) =>
    definitions.flatMap(({ selector }, second) =>
      uses.some(([holder, use]) => holder && selects(selector, holder.templateRef, use))
        ? []
        : [{ path: ["spec", "patches", first, "definitions", second, "selector"], message }],
    ),
  );
}

export async function classProblems({ spec }: ClusterClass): Promise<Problem[]> {
  const ofSchemas = (spec.variables ?? []).map(async ({ schema }, index) =>
    (await schemaProblems(schema.openAPIV3Schema)).map((problem) => ({
      ...problem,
      path: ["spec", "variables", index, "schema", "openAPIV3Schema", ...problem.path],
    })),
  );
  return [
    ...(await Promise.all(ofSchemas)).flat(),
    ...templateProblems(spec),
    ...undefinedVariables(spec),
    ...idleSelectors(spec),
  ];
}
