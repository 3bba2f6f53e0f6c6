// Everything that an operator must know before a takeover. It changes nothing, in any cluster or cloud.

import { keyOf, titleOf } from "../../api/meta.ts";
import { count } from "../../api/words.ts";
import type { Installation } from "../../manager/install/manifests.ts";
import type { Check } from "../../sdk/doctor.ts";
import { runDoctor } from "../doctor/doctor.ts";
import { isRoot, type Item } from "../move/item.ts";
import { type Plan, planManifests } from "../plan/plan.ts";
import { checkAbandonedKinds, checkAmbientCredentials, checkEarlierVersions } from "./checks.ts";
import { type FirstPass, rehearseFirstPass } from "./first-pass.ts";
import type { Job } from "./job.ts";
import { inFlight, listObjects } from "./objects.ts";
import type { GoDeployment, Saved } from "./record.ts";
import { convertedCrds, type Survey } from "./survey.ts";

/** What a takeover changes in the management cluster, and what undoing it changes back. */
export interface SwitchReport {
  deployments: GoDeployment[];
  webhookConfigurations: string[];
  /** The CRDs whose conversion webhook is served by one of those Deployments. */
  convertedCrds: string[];
  checks: Check[];
  /** Why it does not go on without consent. */
  objections: string[];
}

export interface TakeoverReport extends SwitchReport, FirstPass {
  /** The Go providers that go on running. */
  keptProviders: string[];
  /** The loaded providers that are in use and cannot list their writes. */
  unknownProviders: string[];
  /** What the controllers will do to Machines, although no object is edited. */
  plan: Plan;
}

export interface InstallChoice {
  /** Without it, only the CRDs are installed, and the user runs the manager. */
  manager?: Installation["manager"];
  takeOverCrds?: boolean;
}

export const changesOf = (saved: Saved) => ({
  deployments: saved.deployments,
  webhookConfigurations: saved.webhooks.map(titleOf),
  convertedCrds: convertedCrds(saved).map(({ metadata }) => metadata.name),
});

export const checkInFlight = (items: readonly Item[]) =>
  inFlight(items).map((message): Check => ({ subject: "to wait for", result: "warning", message }));

const counted = (n: number, noun: string, what: string) => (n > 0 ? [`${count(n, noun)} ${what}`] : []);

export const failuresAmong = (checks: readonly Check[]) =>
  counted(checks.filter(({ result }) => result === "failed").length, "check", "failed");

/** These say what is not installed yet, which the takeover remedies. */
const OF_INSTALLATION = ["store", "CRDs", "manager"];

async function checksOf(job: Job & InstallChoice, found: Survey, items: readonly Item[]): Promise<Check[]> {
  const { registry, manager, takeOverCrds } = job;
  const abandoned = checkAbandonedKinds(found, items, registry);
  const superseded = new Set([...OF_INSTALLATION, ...abandoned.map(({ subject }) => subject)]);
  const doctors: Check[] = [];
  await runDoctor(job, (check) => doctors.push(check));
  const converts = takeOverCrds && manager && manager.webhook !== false;
  return [
    ...doctors.filter(({ subject }) => !superseded.has(subject)),
    ...abandoned,
    ...(converts ? [] : checkEarlierVersions(found)),
    ...(await checkAmbientCredentials(job, manager, items)),
    ...checkInFlight(items),
  ];
}

export async function inspect(job: Job & InstallChoice, found: Survey): Promise<TakeoverReport> {
  const { registry } = job;
  const items = await listObjects(job);
  job.onProgress?.("Checking fields, credentials and permissions");
  const checked = await checksOf(job, found, items);
  job.onProgress?.("Running the controllers over a copy, with their writes intercepted");
  const pass = await rehearseFirstPass(job);
  const clusters = items.filter(isRoot).map(({ object }) => object.metadata);
  const plan = await planManifests({ changes: [], clusters, warnings: [] }, job);

  const forecast = plan.pools.flatMap(({ namespace, changes }) =>
    changes.flatMap(({ action, machines }) =>
      action === "update" ? [] : machines.map((name) => keyOf({ namespace, name })),
    ),
  );
  // A forecast reads no Nodes, so it misses the repairs that the first pass begins.
  const deletedMachines = pass.deletedMachines.filter((key) => !forecast.includes(key));
  const unknownProviders = registry.providers
    .filter(
      (provider) => !provider.interceptsWrites && items.some(({ type }) => registry.providerOf(type) === provider),
    )
    .map(({ name }) => name);
  const checks = [...checked, ...pass.checks];
  const objections = [
    ...failuresAmong(checks),
    ...counted(forecast.length + deletedMachines.length, "Machine", "would be replaced or deleted"),
    ...counted(pass.cloudWrites.filter(({ ownTags }) => !ownTags).length, "cloud write", "would do more than add tags"),
    ...unknownProviders.map((name) => `the provider ${name} cannot list its writes`),
  ];
  const keptProviders = found.kept.map(({ provider }) => provider);
  return { ...changesOf(found), keptProviders, ...pass, checks, plan, deletedMachines, unknownProviders, objections };
}
