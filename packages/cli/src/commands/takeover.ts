import {
  previewTakeover,
  previewUndo,
  type SwitchReport,
  takeOver,
  type TakeoverOptions,
  undoTakeover,
} from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { CommandContext } from "../context.ts";
import { isData, note, print, printable, printData, resultPrinter } from "../output/data.ts";
import { renderTakeover, renderUndo } from "../output/takeover.ts";
import { interruptibly } from "../signals.ts";
import { timeoutOf } from "../waiting.ts";
import { installationOf, type InstallOptions } from "./install.ts";

interface Options extends InstallOptions {
  dryRun?: boolean;
  undo?: boolean;
  yes?: boolean;
  force?: boolean;
  backup?: string | false;
  timeout: string;
}

type Job = Omit<TakeoverOptions, "approve">;

const NOTHING_TO_UNDO = "There is no takeover to undo.";

/** Prints a report, and throws unless the command may go on. A dry run fails where the real one would refuse. */
const reviewer =
  <Report extends SwitchReport>({ output, yes, dryRun }: Options, render: (report: Report) => string) =>
  async (report: Report) => {
    if (isData(output)) await printData(report, output);
    else print(`\n${render(report)}\n`);
    if (yes || report.objections.length === 0) return;
    const headline = `${dryRun ? "it would refuse" : "refusing"} to go on without --yes, because:`;
    throw new Error([headline, ...report.objections, "Nothing was changed."].join("\n  "));
  };

async function forward(job: Job, options: Options): Promise<string> {
  const approve = reviewer(options, renderTakeover);
  if (options.dryRun) {
    await approve(await previewTakeover(job));
    return "Nothing was changed. The takeover would go on.";
  }
  await takeOver({ ...job, approve });
  return job.manager
    ? "Ironherd has taken over."
    : 'The Go controllers have stopped, and nothing manages the clusters until you start "ironherd run".';
}

async function back(job: Job, options: Options): Promise<string> {
  const approve = reviewer(options, renderUndo);
  if (!options.dryRun)
    return (await undoTakeover({ ...job, approve })) ? "The Go controllers are back." : NOTHING_TO_UNDO;
  const report = await previewUndo(job);
  if (report) await approve(report);
  return report ? "Nothing was changed. The takeover would be undone." : NOTHING_TO_UNDO;
}

export default async function takeover(options: Options): Promise<void> {
  const { dryRun, undo, image, crdsOnly, takeOverCrds, force, backup } = options;
  const timeoutMs = timeoutOf(options);
  if (backup === "") throw new InputError("--backup needs a folder");
  // `install` may default to an image that nobody has built. Here that would leave the clusters with no manager.
  if (!dryRun && !undo && !image && !crdsOnly)
    throw new InputError('give the manager\'s --image, or --crds-only if you will start "ironherd run" yourself');

  await CommandContext.with(options, async ({ store, engine, registry, location }) => {
    if (store.home === "embedded")
      throw new InputError(`no Go controller runs on ${location}; name a cluster with --kubeconfig`);
    note(`Target: ${location}`);
    const { manager } = installationOf(options, registry);
    const onProgress = (message: string) => note(printable(message));
    const job = { ...engine, manager, takeOverCrds, force, backup, timeoutMs, onProgress };
    resultPrinter(options)(await interruptibly((signal) => (undo ? back : forward)({ ...job, signal }, options)));
  });
}
