// The whole plan: objects, infrastructure and machines, as text or as Markdown.

import { count, type FullPlan, keyOf } from "@ironherd/core/engine";
import { describeDifference, type Difference } from "@ironherd/core/provider";
import { printable } from "./data.ts";
import { isDisruptive, machineLines, machineSummary } from "./plan.ts";

const SIGNS = { create: "+", update: "~", replace: "±", delete: "-" };
const LONGEST_FIELD = 400;

const fieldLines = (fields: readonly Difference[] = [], indent: string) =>
  fields
    .map(describeDifference)
    .map((text) => indent + (text.length > LONGEST_FIELD ? `${text.slice(0, LONGEST_FIELD)}...` : text));

function objectLines({ edits }: FullPlan): string[] {
  const lines = edits.flatMap(({ action, kind, fields, templates = [], ...ref }) => [
    `${SIGNS[action]} ${kind} ${keyOf(ref)}`,
    ...fieldLines(fields, "    "),
    ...templates.flatMap(({ kind: template, from, to, fields: inside }) => [
      `    ${template} ${to} ${inside.length > 0 ? `differs from ${from}:` : `has the same spec as ${from}`}`,
      ...fieldLines(inside, "      "),
    ]),
  ]);
  return lines.length > 0 ? [...lines, ""] : [];
}

const infrastructureLines = ({ infrastructure }: FullPlan) =>
  infrastructure.flatMap(({ kind, changes, cloudWrites, notes, ...ref }) => [
    `Infrastructure of ${kind} ${keyOf(ref)}:${changes ? "" : " unknown, since its provider does not say"}`,
    ...(changes ?? []).flatMap(({ action, type, name, fields }) => [
      `  ${SIGNS[action]} ${type} ${name}`,
      ...fieldLines(fields, "      "),
    ]),
    ...(cloudWrites ? [`  The cloud would get ${count(cloudWrites.length, "request")}`] : []),
    ...(cloudWrites ?? []).map(({ action, detail }) => `    ${action} ${detail}`),
    ...notes.map((note) => `  note: ${note}`),
    "",
  ]);

const changesOf = ({ infrastructure }: FullPlan) => infrastructure.flatMap(({ changes = [] }) => changes);

/** Whether something that exists is lost: a Machine, an object or a part of the infrastructure. */
export const removesAnything = (plan: FullPlan) =>
  isDisruptive(plan) ||
  [...plan.edits, ...changesOf(plan)].some(({ action }) => action === "delete" || action === "replace");

function summaryLines(plan: FullPlan): string[] {
  const tally = (subject: string, changes: readonly { action: string }[]) => {
    const counts = Object.keys(SIGNS).map(
      (action) => [changes.filter((one) => one.action === action).length, action] as const,
    );
    return changes.length > 0
      ? [`${subject}: ${counts.flatMap(([n, action]) => (n > 0 ? `${n} to ${action}` : [])).join(", ")}.`]
      : [];
  };
  const unknown = plan.infrastructure.filter(({ changes }) => !changes).length;
  return [
    ...tally("Objects", plan.edits),
    ...tally("Infrastructure", changesOf(plan)),
    ...(unknown > 0 ? [`Infrastructure: unknown for ${count(unknown, "cluster")}.`] : []),
    machineSummary(plan),
  ];
}

const noteLines = ({ notes }: FullPlan) => notes.map((note) => `note: ${note}`);

export const renderFullPlan = (plan: FullPlan) =>
  [
    ...objectLines(plan),
    ...infrastructureLines(plan),
    ...machineLines(plan.pools),
    ...noteLines(plan),
    ...summaryLines(plan),
  ]
    .map(printable)
    .join("\n");

/** Users' text stands only in code blocks, whose fence is longer than any run of backticks inside. */
function section(title: string, lines: readonly string[]): string[] {
  // A diff is coloured by the first character of each line.
  const text = lines
    .map((line) =>
      printable(line).replace(
        /^( *)([-+~±]) /,
        (_, indent: string, sign: string) => `${/[-+]/.test(sign) ? sign : "!"} ${indent}`,
      ),
    )
    .join("\n")
    .trimEnd();
  const fence = "`".repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return text ? [`#### ${title}\n\n${fence}diff\n${text}\n${fence}`] : [];
}

export const renderMarkdown = (plan: FullPlan) =>
  [
    "### Ironherd plan",
    summaryLines(plan)
      .map((line) => `- ${line}`)
      .join("\n"),
    ...section("Machines", machineLines(plan.pools)),
    ...section("Infrastructure", infrastructureLines(plan)),
    ...section("Objects", objectLines(plan)),
    ...section("Notes", plan.notes),
  ].join("\n\n");
