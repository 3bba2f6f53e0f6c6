import { runDoctor } from "@ironherd/core/engine";
import { type Check } from "@ironherd/core/provider";
import { CommandContext } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { isData, print, printData } from "../output/data.ts";

const RESULT_LABELS = { ok: "ok     ", warning: "warning", failed: "FAILED " };

export default async function doctor(options: Partial<InputOptions>): Promise<void> {
  const { filename, namespace, output } = options;
  await CommandContext.with(options, async (context) => {
    const prepared = filename && (await readInput(context, { ...options, filename }, { readOnly: true }));
    const checks: Check[] = [];
    await runDoctor({ ...context.engine, namespace, prepared }, (check) => {
      checks.push(check);
      if (!isData(output)) print(`${RESULT_LABELS[check.result]}  ${check.subject}: ${check.message}`);
    });
    if (isData(output)) await printData(checks, output);
    const failed = checks.filter(({ result }) => result === "failed").length;
    if (failed > 0) throw new Error(`${failed} of ${checks.length} checks failed`);
  });
}
