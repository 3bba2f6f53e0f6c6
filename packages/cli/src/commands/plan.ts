import { formatSavedPlan, planInFull } from "@ironherd/core/engine";
import { CommandContext } from "../context.ts";
import { checkInput, type InputOptions, readFiles } from "../input.ts";
import { isData, print, printData } from "../output/data.ts";
import { emit } from "../output/file.ts";
import { renderFullPlan, renderMarkdown } from "../output/full-plan.ts";
import { isDisruptive } from "../output/plan.ts";

interface Options extends InputOptions {
  detailedExitcode?: boolean;
  objects?: boolean;
  refresh?: boolean;
  prune?: boolean;
  out?: string;
}

export default async function plan(options: Options): Promise<void> {
  const { output, namespace, objects, refresh, prune, out } = options;
  await CommandContext.with(options, async (context) => {
    const sources = await readFiles(options);
    const prepared = await checkInput(context, sources, { namespace, readOnly: true });
    const result = await planInFull(prepared, { ...context.engine, objects, refresh, prune });
    if (isData(output)) await printData(result, output);
    else if (output === "markdown") print(renderMarkdown(result));
    else {
      for (const object of result.objects ?? []) await printData(object, "yaml").then(() => print("---"));
      print(renderFullPlan(result));
    }
    if (out !== undefined)
      await emit(formatSavedPlan(result, { location: context.location, namespace, prune, sources }), out);
    if (options.detailedExitcode && isDisruptive(result)) process.exitCode = 3;
  });
}
