import {
  applyManifests,
  assertAsSaved,
  findObject,
  type FullPlan,
  type Goal,
  parseSavedPlan,
  planInFull,
  type Prepared,
  previewDeletion,
  readSources,
  type SavedPlan,
} from "@ironherd/core/engine";
import { HostedCluster, InputError } from "@ironherd/core/provider";
import { simulatedProvider } from "@ironherd/core/testing";
import { deleteTarget } from "../changing.ts";
import { canAsk, confirm } from "../confirm.ts";
import { CommandContext } from "../context.ts";
import { checkInput, type InputOptions, readFiles } from "../input.ts";
import { note, resultPrinter } from "../output/data.ts";
import { removesAnything, renderFullPlan } from "../output/full-plan.ts";
import { nextSteps } from "../output/next-steps.ts";
import { isDisruptive, renderPlan } from "../output/plan.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

interface Options extends WaitOptions, Partial<InputOptions> {
  waitFor: Goal["stage"];
  yes?: boolean;
  plan?: string;
  replace: boolean;
  prune?: boolean;
}

type Input = Pick<SavedPlan, "sources" | "namespace" | "prune"> & { saved?: SavedPlan };

async function inputOf(context: CommandContext, options: Options): Promise<Input> {
  const { filename, namespace, prune } = options;
  if (filename) return { sources: await readFiles({ ...options, filename }), namespace, prune };
  if (options.plan === undefined) throw new InputError("say what to apply: -f PATH, or --plan FILE");
  const [file] = await readSources([options.plan]);
  const saved = parseSavedPlan(file!);
  if (saved.location !== context.location) throw new InputError(`${file!.name} is a plan for ${saved.location}`);
  if ((namespace ?? saved.namespace) !== saved.namespace)
    throw new InputError(`${file!.name} was not planned with -n ${namespace}`);
  return { ...saved, saved };
}

function isSimulated({ registry }: CommandContext, { changes }: Prepared): boolean {
  return changes.some(
    ({ type, after }) =>
      registry.providerOf(type) === simulatedProvider ||
      (type.kind === HostedCluster.kind &&
        (after as unknown as HostedCluster).spec.platform.type === simulatedProvider.platform?.type),
  );
}

/** Prints what may surprise, and throws unless the command may go on. */
async function review(plan: FullPlan, { yes, replace }: Options, saved: SavedPlan | undefined): Promise<void> {
  if (saved) assertAsSaved(saved, plan);
  const isEdit = plan.edits.some(({ action }) => action === "update");
  const hasNotes = [plan, ...plan.pools, ...plan.infrastructure].some(({ notes }) => notes.length > 0);
  if (removesAnything(plan) || (isEdit && plan.infrastructure.length > 0)) note(renderFullPlan(plan));
  else if (hasNotes) note(renderPlan(plan));
  if (!replace && isDisruptive(plan))
    throw new Error("this would replace or delete Machines, and --no-replace was given. Nothing was changed");
  if (removesAnything(plan) && !yes && !saved && canAsk())
    await confirm(isDisruptive(plan) ? "Replace or delete these Machines?" : "Make these changes?");
}

/** Runs once the rest of the input is up, so that a renamed pool's successor is there before it goes. */
async function pruneLeftovers(context: CommandContext, options: Options, { leftovers }: FullPlan): Promise<void> {
  for (const { group, kind, ...ref } of leftovers) {
    const target = await findObject(context.store, await context.kind(`${kind}.${group}`), ref, context.registry);
    const [user] = target ? (await previewDeletion(context.engine, target)).users : [];
    if (user) note(`${kind}/${ref.name} stays, since ${user} still uses it. Run this again later.`);
    else if (target) await deleteTarget(context, options, target);
  }
}

export default async function up(options: Options): Promise<void> {
  const waitFor = waiter(options);
  const printResult = resultPrinter(options);
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const { sources, namespace, prune, saved } = await inputOf(context, options);
    const prepared = await checkInput(context, sources, { namespace });
    if (isSimulated(context, prepared))
      note("This cluster is simulated: its machines and Nodes are records on disk, and nothing real is created.");
    const plan = await planInFull(prepared, { ...context.engine, prune });
    await review(plan, options, saved);

    await context.openForWriting();
    for await (const { kind, name, result } of applyManifests(context.store, prepared))
      printResult(`${kind}/${name} ${result}`);
    const [tree] = await waitFor(context, prepared.clusters, {
      stage: options.waitFor,
      except: prune ? plan.leftovers : undefined,
    });
    if (prune) await pruneLeftovers(context, options, plan);
    const [cluster] = prepared.clusters;
    if (tree && cluster && !prune) printResult(nextSteps(options, cluster, tree, context.store.defaultNamespace));
  });
}
