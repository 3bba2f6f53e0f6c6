import { planManifests } from "@ironherd/core/engine";
import { CommandContext } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { isData, print, printData } from "../output/data.ts";
import { isDisruptive, renderPlan } from "../output/plan.ts";

export default async function plan(options: InputOptions & { detailedExitcode?: boolean }): Promise<void> {
  await CommandContext.with(options, async (context) => {
    const result = await planManifests(await readInput(context, options, { readOnly: true }), context.engine);
    if (isData(options.output)) await printData(result, options.output);
    else print(renderPlan(result));
    if (options.detailedExitcode && isDisruptive(result)) process.exitCode = 3;
  });
}
