import { assertInstalled, findOrphans } from "@ironherd/core";
import { isData, note, print, printData, renderTable } from "../output/data.ts";
import { type GlobalOptions, Session } from "../session.ts";

export default async function orphans(options: GlobalOptions): Promise<void> {
  await Session.with(options, async (session) => {
    await assertInstalled(session.store);
    const report = await findOrphans({ ...session.engine, namespace: options.namespace });
    const rows = report.orphans.map(({ kind, name, cluster = "", problem }) => [kind, name, cluster, problem]);
    if (isData(options.output)) await printData(report, options.output);
    else if (rows.length > 0) print(renderTable([["KIND", "NAME", "CLUSTER", "PROBLEM"], ...rows]));

    if (report.orphans.some(({ kind }) => kind === "Instance" || kind === "Resource")) {
      note("What has the mark may be in use under another manager, as after a move. Make sure before you delete it.");
    }
    if (report.unchecked.length > 0)
      throw new Error(report.unchecked.map((what) => `could not check ${what}`).join("\n"));
    if (rows.length === 0) note(`No orphans among the clusters of ${session.location}, or in their accounts.`);
  });
}
