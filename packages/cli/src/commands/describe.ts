import { clusterTree, describeObject, pausableIn, readSnapshot } from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { CommandContext, type GlobalOptions } from "../context.ts";
import { noteCaveats } from "../output/caveats.ts";
import { isData, print, printData } from "../output/data.ts";
import { renderMermaid } from "../output/mermaid.ts";
import { renderReport } from "../output/report.ts";
import { renderTree } from "../output/tree.ts";

interface Options extends GlobalOptions {
  consoleLines: number;
}

async function describeCluster(context: CommandContext, name: string): Promise<void> {
  const { output } = context.options;
  const { object } = await context.findCluster(name);
  const snapshot = await readSnapshot(context.engine, object.metadata);
  if (!snapshot) throw new Error(`Cluster ${name} has just been deleted`);
  const tree = clusterTree(snapshot);
  if (isData(output)) return printData(tree, output);
  if (output === "mermaid") return print(renderMermaid(tree));
  print(renderTree(tree, { stream: process.stdout, grouped: output !== "wide" }));
  await noteCaveats(context, pausableIn(snapshot));
}

export default async function describe(options: Options, first: string, second?: string): Promise<void> {
  const { output, consoleLines } = options;
  await CommandContext.with(options, async (context) => {
    const name = await context.clusterNameIn(first, second);
    if (name) return describeCluster(context, name);
    if (output === "mermaid") throw new InputError("only a cluster can be drawn with -o mermaid");
    const target = await context.find(first, second);
    const report = await describeObject({ ...context.engine, consoleLines }, target);
    if (isData(output)) return printData(report, output);
    print(renderReport(report, Date.now()));
    await noteCaveats(context, [target.object]);
  });
}
