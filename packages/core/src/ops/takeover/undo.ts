// Stops Ironherd and puts the Go controllers back as the takeover found them. Every step can be repeated.

import { messageOf } from "../../api/errors.ts";
import { nonEmpty } from "../../api/json.ts";
import { Deployment, Secret } from "../../api/kinds/builtin.ts";
import { Annotation, Finalizer, hasFinalizer, Label, sameKind } from "../../api/meta.ts";
import { heldGoLeases } from "../../manager/go-controllers.ts";
import { IRONHERD_MANAGER } from "../../manager/installation.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll } from "../../store/store.ts";
import type { Item } from "../move/item.ts";
import { abortBackups } from "./backups.ts";
import { checkUnused } from "./checks.ts";
import { restoreCrd, storedTypeOf } from "./crds.ts";
import { replicasOf, scale, stopDeployments, unavailable } from "./deployments.ts";
import { type Controllers, onceStopped } from "./handover.ts";
import { type Job, until } from "./job.ts";
import { listObjects, siteOf } from "./objects.ts";
import { type GoDeployment, type Saved, TakeoverRecord } from "./record.ts";
import { changesOf, checkInFlight, failuresAmong, type SwitchReport } from "./report.ts";
import { webhookType } from "./survey.ts";

export interface UndoOptions extends Job {
  /** Called before a takeover that is complete is undone. Throw to change nothing. */
  approve(report: SwitchReport): Promise<void>;
}

async function inspect(job: Job, saved: Saved): Promise<SwitchReport> {
  const items = await listObjects(job);
  const known = saved.crds.map(storedTypeOf);
  const ours = job.registry.kinds.filter((kind) => !known.some((type) => sameKind(type, kind)));
  const checks = [...checkUnused(ours, items, "no Go controller would reconcile"), ...checkInFlight(items)];
  return { ...changesOf(saved), checks, objections: failuresAmong(checks) };
}

/** Undefined if there is no takeover to undo. */
export async function previewUndo(job: Job): Promise<SwitchReport | undefined> {
  const record = await TakeoverRecord.find(job);
  return record && inspect(job, record.saved);
}

/** No Go controller would remove this finalizer, so it would block every deletion. */
async function releaseCredentials(job: Job): Promise<void> {
  const { store, registry, signal } = job;
  const selector = { matchLabels: { [Label.credentials]: "" } };
  const { items: secrets } = await listAll(store, Secret, { selector, signal });
  const items = secrets.map((object) => ({ type: Secret, object, hooks: registry.hooksOf(Secret) }) as Item);
  const release = ({ object }: Item) => ({
    metadata: {
      finalizers: nonEmpty(object.metadata.finalizers?.filter((name) => name !== Finalizer.credentials)) ?? null,
      labels: { [Label.credentials]: null },
      annotations: { [Annotation.holds]: null },
    },
  });
  const users = (await listObjects(job)).filter(({ object }) => hasFinalizer(object, Finalizer.credentials));
  // Secrets go first, so that a manager that starts after a kill finds no finalizer without a recorded user.
  for (const group of [items, users]) await inParallel(group, (item) => siteOf(job).amend(item, release));
}

/** Until a Go manager holds its Lease, only the record keeps an Ironherd manager from starting. */
async function notLeading(job: Job, deployments: readonly GoDeployment[]): Promise<string[]> {
  const held = await heldGoLeases(
    job,
    job.signal,
    deployments.flatMap(({ lease }) => lease ?? []),
  );
  const reasons = deployments.map(async (deployment) => {
    const { lease, replicas } = deployment;
    if (replicas === 0) return [];
    const isHeld = !lease || held.some(({ metadata }) => metadata.name === lease);
    return [...(await unavailable(job, deployment)), ...(isHeld ? [] : [`the Lease ${lease} has no holder`])].slice(
      0,
      1,
    );
  });
  return (await Promise.all(reasons)).flat();
}

async function restoreGo(job: Job, { deployments, webhooks, crds }: Saved): Promise<void> {
  const { store, signal } = job;
  job.onProgress?.("Restoring the CRDs and the Go webhooks");
  for (const crd of crds) await restoreCrd(job, crd);
  for (const one of webhooks)
    await store.create(webhookType(one.kind), one, { signal }).catch(ignoring("AlreadyExists"));
  for (const deployment of deployments) await scale(job, deployment, deployment.replicas);
  await until(job, () => notLeading(job, deployments));
}

/** The installed manager. One that the user runs is waited for, through the lease. */
function ironherd(job: Job, { phase }: TakeoverRecord): Controllers {
  const { store, signal } = job;
  const installed = async () => (await listAll(store, Deployment, { selector: IRONHERD_MANAGER, signal })).items;
  const start = async () => {
    for (const one of await installed()) await scale(job, one.metadata, replicasOf(one) || 1);
  };
  const stop = async () =>
    stopDeployments(
      job,
      (await installed()).map(({ metadata }) => metadata),
    );
  return { start: phase === "complete" ? start : undefined, stop };
}

async function carryOut(job: Job, record: TakeoverRecord): Promise<void> {
  if (record.phase === "preparing") return abortBackups(job).then(() => record.remove(job));
  await onceStopped(job, ironherd(job, record), async (held) => {
    if (record.phase === "complete") await releaseCredentials(held);
    await record.enter(held, "undoing");
    await restoreGo(held, record.saved);
    await record.remove(held);
  });
}

/** Returns once the Go managers run. False if there was no takeover to undo. */
export async function undoTakeover(job: UndoOptions): Promise<boolean> {
  const record = await TakeoverRecord.find(job);
  if (!record) return false;
  if (record.phase === "complete") await job.approve(await inspect(job, record.saved));
  await carryOut(job, record).catch((error: unknown) => {
    throw new Error(`${messageOf(error)}\n  The takeover is not undone yet: run the same command again.`, {
      cause: error,
    });
  });
  return true;
}
