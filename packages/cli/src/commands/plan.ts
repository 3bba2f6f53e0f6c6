import { planManifests } from "@ironherd/core/engine";
import { Session } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { isData, print, printData } from "../output/data.ts";
import { isDisruptive, renderPlan } from "../output/plan.ts";

export default async function plan(options: InputOptions & { detailedExitcode?: boolean }): Promise<void> {
  await Session.with(options, async (session) => {
    const result = await planManifests(await readInput(session, options, { readOnly: true }), session.engine);
    if (isData(options.output)) await printData(result, options.output);
    else print(renderPlan(result));
    if (options.detailedExitcode && isDisruptive(result)) process.exitCode = 3;
  });
}
