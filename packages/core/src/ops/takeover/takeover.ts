// Stops the Go controllers and installs Ironherd in their place. Every step can be repeated.

import { messageOf } from "../../api/errors.ts";
import { titleOf } from "../../api/meta.ts";
import { heldGoLeases } from "../../manager/go-controllers.ts";
import { install } from "../../manager/install/install.ts";
import { installationManifests } from "../../manager/install/manifests.ts";
import { userStateDirectory } from "../../store/open.ts";
import { refuseFor } from "../move/preflight.ts";
import { abortBackups, backUpAll } from "./backups.ts";
import { dropConversion, migrateStorage } from "./crds.ts";
import { scale, stopDeployments } from "./deployments.ts";
import { onceStopped } from "./handover.ts";
import { type Job, until } from "./job.ts";
import { siteOf } from "./objects.ts";
import { type Saved, TakeoverRecord } from "./record.ts";
import { inspect, type InstallChoice, type TakeoverReport } from "./report.ts";
import { assertPossible, convertedCrds, survey, type Survey, webhookType } from "./survey.ts";

export interface TakeoverOptions extends Job, InstallChoice {
  /** Where the backup gets a folder of its own: the user's state folder unless set. False makes none. */
  backup?: string | false;
  /** Called before the first change, and not by a run that resumes once that is made. Throw to change nothing. */
  approve(report: TakeoverReport): Promise<void>;
}

export async function previewTakeover(job: Job & InstallChoice): Promise<TakeoverReport> {
  const found = await survey(job);
  await assertPossible(job, found);
  return inspect(job, found);
}

/** The steps that need the Go controllers and their webhooks. */
async function prepare(job: TakeoverOptions, record: TakeoverRecord): Promise<void> {
  const { env = process.env, backup = userStateDirectory(env) } = job;
  if (backup !== false) await backUpAll(job, backup);
  for (const { metadata } of convertedCrds(record.saved)) await migrateStorage(job, metadata.name);
}

async function stopGo(job: Job, { deployments }: Saved): Promise<void> {
  await stopDeployments(job, deployments);
  // A manager refuses to start before the Leases have expired.
  await until(job, async () => (await heldGoLeases(job, job.signal)).map((one) => `${titleOf(one)} has not expired`));
}

async function replaceGo(job: Job & InstallChoice, saved: Saved): Promise<void> {
  const { store, registry, manager, takeOverCrds, signal } = job;
  job.onProgress?.("Removing the Go webhooks");
  for (const { kind, metadata } of saved.webhooks) await store.delete(webhookType(kind), metadata, { signal });
  for (const { metadata } of convertedCrds(saved)) await dropConversion(job, metadata.name);
  job.onProgress?.(manager ? "Installing Ironherd" : "Installing Ironherd's CRDs");
  await install(store, { registry, manager }, { takeOverCrds, signal });
}

/** The record restores only the Deployments that it names, and Ironherd must replace all of those. */
function assertSameProviders({ saved }: TakeoverRecord, found: Survey): void {
  const [recorded, wanted] = [saved, found].map(({ deployments }) => new Set(deployments.map((one) => one.provider)));
  const remedy = "choose the same providers, or undo that takeover first";
  refuseFor([
    ...[...wanted!].filter((name) => !recorded!.has(name)).map((name) => `an earlier run kept ${name}: ${remedy}`),
    ...found.kept.flatMap(({ provider }) =>
      recorded!.has(provider) ? `an earlier run stops ${provider}: ${remedy}` : [],
    ),
  ]);
}

/** Returns the record to go on with. A run that has not begun to stop anything is started afresh. */
async function beginOrResume(job: TakeoverOptions): Promise<TakeoverRecord> {
  const [earlier, found] = await Promise.all([TakeoverRecord.find(job), survey(job)]);
  if (earlier && earlier.phase !== "preparing") {
    assertSameProviders(earlier, found);
    job.onProgress?.("Going on from an earlier run");
    return earlier;
  }
  if (earlier) await abortBackups(job).then(() => earlier.remove(job));
  await assertPossible(job, found);
  await job.approve(await inspect(job, found));
  return TakeoverRecord.begin(job, found);
}

async function carryOut(job: TakeoverOptions, record: TakeoverRecord): Promise<void> {
  const { saved } = record;
  const { registry, manager, takeOverCrds } = job;
  if (record.phase === "preparing") await prepare(job, record);
  if (record.phase === "preparing" || record.phase === "undoing") await record.enter(job, "stopping");
  if (record.phase === "complete") {
    // This repairs what GitOps may have put back, and leaves a running manager alone.
    await stopGo(job, saved);
    await replaceGo(job, saved);
  } else {
    const startGo = async () => {
      for (const deployment of saved.deployments) await scale(job, deployment, deployment.replicas);
    };
    const go = { start: record.phase === "stopping" ? startGo : undefined, stop: () => stopGo(job, saved) };
    await onceStopped(job, go, async (held) => {
      await record.enter(held, "installing");
      await replaceGo({ ...held, registry, manager, takeOverCrds }, saved);
      await record.enter(held, "complete");
    });
  }
  const leaderless = async () => ((await siteOf(job).isLeaseTaken()) ? [] : ["the installed manager is not leading"]);
  if (manager) await until(job, leaderless);
}

/** Returns once the installed manager leads or, if none is installed, once one may be started. */
export async function takeOver(job: TakeoverOptions): Promise<void> {
  // Throws for a bad namespace or URL while nothing has been changed.
  installationManifests(job);
  const record = await beginOrResume(job);
  await carryOut(job, record).catch((error: unknown) => {
    const remedy = 'The takeover is unfinished: run the same command again, or "ironherd takeover --undo".';
    throw new Error(`${messageOf(error)}\n  ${remedy}`, { cause: error });
  });
}
