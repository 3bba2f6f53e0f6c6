import { assertInstalled, findOrphans } from "@ironherd/core/engine";
import { CommandContext } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { isData, note, print, printData, renderTable } from "../output/data.ts";

export default async function orphans(options: Partial<InputOptions>): Promise<void> {
  const { filename, namespace } = options;
  await CommandContext.with(options, async (context) => {
    await assertInstalled(context.store);
    const prepared = filename && (await readInput(context, { ...options, filename }, { readOnly: true }));
    const report = await findOrphans({ ...context.engine, namespace, prepared });
    const rows = report.orphans.map(({ kind, name, cluster = "", problem }) => [kind, name, cluster, problem]);
    if (isData(options.output)) await printData(report, options.output);
    else if (rows.length > 0) print(renderTable([["KIND", "NAME", "CLUSTER", "PROBLEM"], ...rows]));

    if (report.orphans.some(({ kind }) => kind === "Instance" || kind === "Resource")) {
      note("A tagged resource may be in use by another manager, as after a move. Check before you delete it.");
    }
    if (report.unchecked.length > 0)
      throw new Error(report.unchecked.map((what) => `could not check ${what}`).join("\n"));
    if (rows.length === 0) note(`No orphans among the clusters of ${context.location}, or in their accounts.`);
    if (!filename) note("The account of a cluster that is gone is searched only if you give its manifest with -f.");
  });
}
