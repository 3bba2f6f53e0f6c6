import { findObject, pausePatch } from "@ironherd/core/engine";
import { Cluster } from "@ironherd/core/provider";
import { noteIdleStore, signature } from "../changing.ts";
import { CommandContext, type GlobalOptions } from "../context.ts";
import { note, resultPrinter } from "../output/data.ts";

/** The command `pause` or `resume`. */
export const pauser = (pausing: boolean) => (options: GlobalOptions, first: string, second?: string) =>
  CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const name = await context.clusterNameIn(first, second);
    const find = () => (name ? context.findCluster(name) : context.find(first, second));
    const target = await find();
    // The Machines of a HostedCluster belong to the Cluster that is derived from it.
    const derived = name && target.hooks?.target?.(target.object);
    const cluster = derived && (await findObject(context.store, Cluster, derived, context.registry));
    for (const one of cluster ? [target, cluster] : [target])
      await context.store.patch(one.kind, one.object.metadata, pausePatch(one, pausing ? signature() : undefined));
    resultPrinter(options)(`${target.object.kind}/${target.object.metadata.name} ${pausing ? "paused" : "resumed"}`);
    if (pausing) return;
    const { pause } = await find();
    if (pause) throw new Error(`it is still held. ${pause}`);
    await noteIdleStore(context);
  });
