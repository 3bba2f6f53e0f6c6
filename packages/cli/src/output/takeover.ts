import type { SwitchReport, TakeoverReport } from "@ironherd/core/engine";
import type { CloudWrite, ObjectRef } from "@ironherd/core/provider";
import { renderCheck } from "./check.ts";
import { printable, renderTable } from "./data.ts";
import { renderPlan } from "./plan.ts";

const nameOf = ({ namespace, name }: ObjectRef) => (namespace ? `${namespace}/${name}` : name);

function section(title: string, lines: readonly string[], otherwise?: string): string[] {
  const body = lines.length > 0 ? lines.join("\n") : otherwise;
  return body ? [`${title}\n${body.replaceAll(/^(?=.)/gm, "  ")}`] : [];
}

const table = (rows: readonly string[][]) => (rows.length > 0 ? [renderTable(rows)] : []);

function changesIn(report: SwitchReport, undoing: boolean): string[][] {
  const { deployments, webhookConfigurations, convertedCrds } = report;
  const scaling = (replicas: number) => (undoing ? `to ${replicas}` : `from ${replicas} to 0`);
  const crds = `${convertedCrds.length} CRD${convertedCrds.length === 1 ? "" : "s"}`;
  return [
    ...deployments.map((one) => ["scale", `Deployment ${nameOf(one)} ${scaling(one.replicas)}`]),
    ...webhookConfigurations.map((title) => [undoing ? "restore" : "delete", title]),
    ...(convertedCrds.length > 0 ? [[undoing ? "restore" : "remove", `the Go conversion webhook of ${crds}`]] : []),
  ];
}

const cloudRows = (writes: readonly CloudWrite[]) => table(writes.map(({ action, detail }) => [action, detail]));

export const renderUndo = (report: SwitchReport) =>
  [
    ...section("Management cluster", table([["stop", "Ironherd's manager"], ...changesIn(report, true)])),
    ...section("Checks", report.checks.map(renderCheck)),
  ].join("\n\n");

export function renderTakeover(report: TakeoverReport): string {
  const { keptProviders, checks, plan, deletedMachines, cloudWrites, workloadWrites, unknownProviders } = report;
  const kept = keptProviders.map((name) => ["keep", `the Go provider ${name}`]);
  const repairs = deletedMachines.map((key) => printable(`± Machine ${key} is deleted on the first pass`));
  const forecast = repairs.length > 0 && plan.pools.length === 0 ? [] : [renderPlan(plan)];
  const others = [
    ...cloudRows(cloudWrites.filter(({ ownTags }) => !ownTags)),
    ...unknownProviders.map((name) => `Unknown for the provider ${name}, which has no dry run.`),
  ];
  const inWorkloads = workloadWrites.map((write) => [write.cluster, write.verb, `${write.kind} ${nameOf(write)}`]);
  return [
    ...section("Management cluster", table([...changesIn(report, false), ...kept])),
    ...section("Checks", checks.map(renderCheck)),
    ...section("Machines", [...repairs, ...forecast]),
    ...section("Writes to workload clusters", table(inWorkloads)),
    ...section("Cloud writes that only add Ironherd's tags", cloudRows(cloudWrites.filter(({ ownTags }) => ownTags))),
    ...section("Other cloud writes", others, "None."),
  ].join("\n\n");
}
