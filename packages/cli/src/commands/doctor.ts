import { runDoctor } from "@ironherd/core/engine";
import { type Check } from "@ironherd/core/provider";
import { CommandContext } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { renderCheck } from "../output/check.ts";
import { isData, print, printData } from "../output/data.ts";

export default async function doctor(options: Partial<InputOptions>): Promise<void> {
  const { filename, namespace, output } = options;
  await CommandContext.with(options, async (context) => {
    const prepared = filename && (await readInput(context, { ...options, filename }, { readOnly: true }));
    const checks: Check[] = [];
    await runDoctor({ ...context.engine, namespace, prepared }, (check) => {
      checks.push(check);
      if (!isData(output)) print(renderCheck(check));
    });
    if (isData(output)) await printData(checks, output);
    const failed = checks.filter(({ result }) => result === "failed").length;
    if (failed > 0)
      throw new Error(`${failed} of ${checks.length} checks failed; docs/troubleshooting.md has remedies`);
  });
}
