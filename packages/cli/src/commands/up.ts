import { applyManifests, type Goal, planManifests, type Prepared } from "@ironherd/core/engine";
import { HostedCluster } from "@ironherd/core/provider";
import { simulatedProvider } from "@ironherd/core/testing";
import { canAsk, confirm } from "../confirm.ts";
import { CommandContext } from "../context.ts";
import { type InputOptions, readInput } from "../input.ts";
import { note, resultPrinter } from "../output/data.ts";
import { nextSteps } from "../output/next-steps.ts";
import { isDisruptive, renderPlan } from "../output/plan.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

interface Options extends WaitOptions, InputOptions {
  waitFor: Goal["stage"];
  yes?: boolean;
}

export default async function up(options: Options): Promise<void> {
  const waitFor = waiter(options);
  const printResult = resultPrinter(options);
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const prepared = await readInput(context, options);
    const isSimulated = ({ type, after }: Prepared["changes"][number]) =>
      context.registry.providerOf(type) === simulatedProvider ||
      (type.kind === HostedCluster.kind &&
        (after as unknown as HostedCluster).spec.platform.type === simulatedProvider.platform?.type);
    if (prepared.changes.some(isSimulated)) {
      note("This cluster is simulated: its machines and Nodes are records on disk, and nothing real is created.");
    }

    const plan = await planManifests(prepared, context.engine);
    if (isDisruptive(plan) || plan.notes.length > 0 || plan.pools.some(({ notes }) => notes.length > 0))
      note(renderPlan(plan));
    if (isDisruptive(plan) && !options.yes && canAsk()) await confirm("Replace or delete these Machines?");

    await context.openForWriting();
    for await (const { kind, name, result } of applyManifests(context.store, prepared))
      printResult(`${kind}/${name} ${result}`);

    const [tree] = await waitFor(context, prepared.clusters, { stage: options.waitFor });
    const [cluster] = prepared.clusters;
    if (tree && cluster) printResult(nextSteps(options, cluster, tree, context.store.defaultNamespace));
  });
}
