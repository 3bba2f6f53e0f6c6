// What `describe` prints of an object that is not a cluster.

import { stripVTControlCharacters } from "node:util";
import { formatDuration, keyOf, type ObjectReport } from "@ironherd/core/engine";
import { printable, renderTable } from "./data.ts";

const indented = (text: string) => text.replaceAll(/^(?=.)/gm, "  ");

const pairs = (fields: Record<string, string | undefined>) =>
  renderTable(Object.entries(fields).flatMap(([name, value]) => (value ? [[`${name}:`, value]] : [])));

const table = (heading: string[], rows: string[][] = []) =>
  rows.length > 0 ? renderTable([heading, ...rows]) : "None";

function consoleText(log: NonNullable<ObjectReport["console"]>): string {
  if ("error" in log) return printable(`Not available: ${log.error}`);
  return log.lines.map((line) => printable(stripVTControlCharacters(line))).join("\n") || "Empty";
}

export function renderReport(report: ObjectReport, now: number): string {
  const { kind, summary, conditions, events, machines, instance, node } = report;
  const ago = (time: string | undefined) => (time ? formatDuration(now - Date.parse(time)) : "");
  const sections = {
    Conditions: table(
      ["TYPE", "STATUS", "AGE", "REASON", "MESSAGE"],
      conditions.map((one) => [one.type, one.status, ago(one.lastTransitionTime), one.reason ?? "", one.message ?? ""]),
    ),
    Machines:
      machines &&
      table(
        ["NAME", "PHASE", "REASON"],
        machines.map(({ name, phase, reason = "" }) => [name, phase, reason]),
      ),
    Instance:
      instance &&
      pairs({
        Object: instance.object,
        "Provider ID": instance.providerID,
        State: instance.state,
        Message: instance.message,
        Addresses: instance.addresses.join(", "),
      }),
    Node:
      kind === "Machine" &&
      (node ? pairs({ Name: node.name, Kubelet: node.kubeletVersion, System: node.osImage }) : "None has joined"),
    Events: table(
      ["AGE", "TYPE", "REASON", "OBJECT", "MESSAGE"],
      events.map((one) => [
        ago(one.lastTimestamp),
        one.type,
        one.reason,
        one.object,
        one.message + (one.count > 1 ? ` (${one.count} times)` : ""),
      ]),
    ),
    "Console log": report.console && consoleText(report.console),
  };
  const shown = Object.entries(sections).flatMap(([title, text]) => (text ? [`${title}\n${indented(text)}`] : []));
  return [`${kind} ${keyOf(report)}\n${indented(pairs(summary))}`, ...shown].join("\n\n");
}
