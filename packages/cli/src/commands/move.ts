import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  abortAtSource,
  abortBackup,
  abortMove,
  abortRestore,
  activate as activateStandbys,
  backUp,
  move,
  type MoveOptions,
  type MoveReport,
  previewMove,
  restore,
  type Undone,
} from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { type GlobalOptions, CommandContext } from "../context.ts";
import { isData, note, printData, resultPrinter } from "../output/data.ts";
import { moveDisplay, nameClusters } from "../output/move.ts";
import { interruptibly } from "../signals.ts";
import { timeoutOf } from "../waiting.ts";

interface Options extends GlobalOptions {
  kubeconfigContext?: string;
  toKubeconfig?: string;
  toKubeconfigContext?: string;
  toState?: string;
  toDirectory?: string;
  fromDirectory?: string;
  cluster?: string[];
  dryRun?: boolean;
  abort?: boolean;
  activate?: boolean;
  allowIncomplete?: boolean;
  timeout: string;
}

/** The options that every kind of move takes, apart from the stores. */
type Common = Omit<MoveOptions, "registry">;

type Outcome = { report: MoveReport; summary: string } | Undone;

function sourceOf(options: Options): GlobalOptions {
  const { context, kubeconfigContext = context } = options;
  if (context !== undefined && context !== kubeconfigContext)
    throw new InputError("--context and --kubeconfig-context mean the same: give one");
  return { ...options, context: kubeconfigContext };
}

/** A context alone is looked for in the source's kubeconfig. */
function targetOf(options: Options): GlobalOptions | undefined {
  const { toState: state, toKubeconfig, toKubeconfigContext: context, provider } = options;
  if (state === "") throw new InputError("--to-state needs a folder");
  if (state !== undefined) return { state, provider };
  if (toKubeconfig !== undefined && !existsSync(toKubeconfig))
    throw new InputError(`--to-kubeconfig names "${toKubeconfig}", which does not exist`);
  return (toKubeconfig ?? context) === undefined
    ? undefined
    : { kubeconfig: toKubeconfig ?? options.kubeconfig, context, provider };
}

/** Creates a missing embedded store only after a dry run of the move has succeeded. */
async function writingTo<T>(target: CommandContext, common: Common, work: (common: Common) => Promise<T>): Promise<T> {
  if (!target.exists && !common.dryRun) {
    await work({ ...common, dryRun: true, onPlan: undefined });
    await target.openForWriting();
  }
  return work(common);
}

async function between(
  source: CommandContext,
  target: CommandContext,
  { abort }: Options,
  common: Common,
): Promise<Outcome> {
  note(`Source: ${source.location}\nTarget: ${target.location}`);
  const { namespace } = source;
  const { registry } = source.store.home === "embedded" ? source : target;
  const ends = () => ({ ...source.engine, registry, namespace, source: source.store, target: target.store });
  if (abort) return abortMove({ ...common, ...ends() });
  const report = await writingTo(target, common, (given) => move({ ...given, ...ends() }));
  const verb = report.objects.length > 0 || report.resumed ? "moved" : "had already moved";
  return { report, summary: `${nameClusters(report)} ${verb} to ${target.location}` };
}

async function toFolder(
  source: CommandContext,
  directory: string,
  { abort }: Options,
  common: Common,
): Promise<Outcome> {
  note(`Source: ${source.location}\nTarget: the folder ${resolve(directory)}`);
  const options = { ...common, ...source.engine, namespace: source.namespace, source: source.store, directory };
  if (abort) return abortBackup(options);
  const report = await backUp(options);
  return { report, summary: `${nameClusters(report)} saved in ${resolve(directory)}, with Secrets in the clear` };
}

async function fromFolder(
  target: CommandContext,
  directory: string,
  { abort, activate, allowIncomplete }: Options,
  common: Common,
): Promise<Outcome> {
  note(`Source: the folder ${resolve(directory)}\nTarget: ${target.location}`);
  const ends = () => ({ ...target.engine, target: target.store, directory, activate, allowIncomplete });
  if (abort) return abortRestore({ ...common, ...ends() });
  const report = await writingTo(target, common, (given) => restore({ ...given, ...ends() }));
  const followUp = activate
    ? "and activated"
    : "as a standby.\nOnce you are sure that no other manager has the same machines, run this again with --activate.";
  return { report, summary: `${nameClusters(report)} restored to ${target.location}, ${followUp}` };
}

async function activating(standby: CommandContext, common: Common): Promise<Outcome> {
  note(`Target: ${standby.location}`);
  const { engine, store: target, namespace } = standby;
  const report = await activateStandbys({ ...common, ...engine, target, namespace });
  return { report, summary: `${nameClusters(report)} activated in ${standby.location}` };
}

function aborting(source: CommandContext, common: Common): Promise<Outcome> {
  note(`Source: ${source.location}`);
  return abortAtSource({ ...common, ...source.engine, namespace: source.namespace, source: source.store });
}

function run(options: Options, common: Common): Promise<Outcome> {
  const { toDirectory, fromDirectory } = options;
  const [from, to] = [sourceOf(options), targetOf(options)];
  if (toDirectory === "" || fromDirectory === "") throw new InputError("a backup needs a folder");
  if (fromDirectory !== undefined)
    return CommandContext.with(to ?? from, (target) => fromFolder(target, fromDirectory, options, common));
  if (options.allowIncomplete) throw new InputError("--allow-incomplete goes with --from-directory");
  if (options.activate && (to ?? toDirectory) !== undefined)
    throw new InputError(
      "--activate goes with --from-directory, or by itself with the standby's --state or --kubeconfig",
    );
  if (options.activate) return CommandContext.with(from, (standby) => activating(standby, common));
  if (toDirectory !== undefined)
    return CommandContext.with(from, (source) => toFolder(source, toDirectory, options, common));
  if (to)
    return CommandContext.with(from, (source) =>
      CommandContext.with(to, (target) => between(source, target, options, common)),
    );
  if (options.abort) return CommandContext.with(from, (source) => aborting(source, common));
  if (!options.dryRun) throw new InputError("say where to: --to-kubeconfig, --to-state or --to-directory");
  return CommandContext.with(from, (source) => withoutTarget(source, common));
}

/** As with clusterctl, a dry run needs no target. */
async function withoutTarget(source: CommandContext, common: Common): Promise<Outcome> {
  note(`Source: ${source.location}\nNo target was given, so none is checked.`);
  const options = { ...common, ...source.engine, namespace: source.namespace, source: source.store };
  return { report: await previewMove(options), summary: "" };
}

export default async function moveCommand(options: Options): Promise<void> {
  const { cluster: clusters, dryRun, output } = options;
  const timeoutMs = timeoutOf(options);
  const display = moveDisplay(options);
  const outcome = await interruptibly((signal) =>
    run(options, { clusters, dryRun, timeoutMs, signal, ...display }),
  ).finally(display.end);

  const printResult = resultPrinter(options);
  if ("found" in outcome) {
    for (const warning of outcome.warnings) note(`warning: ${warning}`);
    printResult(outcome.found ? "Undone: all is as it was before." : "Nothing was unfinished.");
  } else printResult(dryRun ? "This was a dry run: nothing was changed." : outcome.summary);
  if (isData(output)) await printData("found" in outcome ? outcome : outcome.report, output);
}
