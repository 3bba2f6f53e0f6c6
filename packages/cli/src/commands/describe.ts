import { clusterTree, readSnapshot } from "@ironherd/core/engine";
import { type GlobalOptions, CommandContext } from "../context.ts";
import { isData, print, printData } from "../output/data.ts";
import { renderMermaid } from "../output/mermaid.ts";
import { renderTree } from "../output/tree.ts";

export default async function describe(options: GlobalOptions, _kind: string, name: string): Promise<void> {
  await CommandContext.with(options, async (context) => {
    const { object } = await context.findCluster(name);
    const snapshot = await readSnapshot(context.engine, object.metadata);
    if (!snapshot) throw new Error(`Cluster ${name} has just been deleted`);
    const tree = clusterTree(snapshot);
    if (isData(options.output)) return printData(tree, options.output);
    if (options.output === "mermaid") return print(renderMermaid(tree));
    print(renderTree(tree, { stream: process.stdout, grouped: options.output !== "wide" }));
  });
}
