import { planManifests } from "@ironherd/core/engine";
import { CommandContext } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { isData, print, printData } from "../output/data.ts";
import { isDisruptive, renderPlan } from "../output/plan.ts";

export default async function plan(
  options: InputOptions & { detailedExitcode?: boolean; objects?: boolean },
): Promise<void> {
  await CommandContext.with(options, async (context) => {
    const prepared = await readInput(context, options, { readOnly: true });
    const result = await planManifests(prepared, { ...context.engine, objects: options.objects });
    if (isData(options.output)) await printData(result, options.output);
    else {
      for (const object of result.objects ?? []) await printData(object, "yaml").then(() => print("---"));
      print(renderPlan(result));
    }
    if (options.detailedExitcode && isDisruptive(result)) process.exitCode = 3;
  });
}
