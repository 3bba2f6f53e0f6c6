import { cellOf, compileJsonPathTemplate, parseSelector } from "@ironherd/core/engine";
import { type Column, InputError, type KubeObject } from "@ironherd/core/provider";
import { resourceName } from "../changing.ts";
import { CommandContext, type GlobalOptions } from "../context.ts";
import { noteCaveats } from "../output/caveats.ts";
import { asList, isData, note, print, printData, renderTable } from "../output/data.ts";
import { changesTo, matching, printChanges } from "../output/watch.ts";
import { type Selection, selectObjects } from "../selection.ts";
import { interruptibly } from "../signals.ts";

interface Options extends GlobalOptions {
  allNamespaces?: boolean;
  watch?: boolean;
  selector?: string;
}

const NAMESPACE: Column = { name: "Namespace", jsonPath: ".metadata.namespace" };
const NAME: Column = { name: "Name", jsonPath: ".metadata.name" };
const AGE: Column = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" };

const rowOf = (item: KubeObject, columns: readonly Column[]) =>
  columns.map((column) => cellOf(column, item, Date.now()));

const tableOf = (items: readonly KubeObject[], columns: readonly Column[]) =>
  renderTable([columns.map(({ name }) => name.toUpperCase()), ...items.map((item) => rowOf(item, columns))]);

function columnsOf({ kind }: Selection, { output, allNamespaces }: Options): Column[] {
  const all = [...(allNamespaces && kind.namespaced ? [NAMESPACE] : []), NAME, ...(kind.columns ?? [AGE])];
  return all.filter((column) => output === "wide" || !column.wide);
}

function watch(context: CommandContext, options: Options, [selection, ...others]: Selection[]): Promise<void> {
  const { output = "", selector, allNamespaces } = options;
  const { kind, items, isWholeKind } = selection!;
  if (others.length > 0 || (!isWholeKind && items.length > 1))
    throw new InputError("--watch takes one kind, or one object");
  if (/^(name|jsonpath)/.test(output)) throw new InputError("--watch prints a table, JSON or YAML");
  if (!context.exists) throw new InputError(`${context.location} does not exist yet, so there is nothing to watch`);
  const scope = {
    namespace: allNamespaces || !kind.namespaced ? undefined : context.namespace,
    name: isWholeKind ? undefined : items[0]!.metadata.name,
  };
  const labels = selector ? parseSelector(selector) : {};
  return interruptibly((signal) =>
    printChanges(
      matching(changesTo(context.store, kind, scope, signal), labels),
      columnsOf(selection!, options),
      output,
    ),
  );
}

/** With several kinds, each name says its kind, as in kubectl's tables. */
function printTables(selections: readonly Selection[], options: Options): void {
  const named = (item: KubeObject) =>
    selections.length > 1 ? { ...item, metadata: { ...item.metadata, name: resourceName(item) } } : item;
  const tables = selections
    .filter(({ items }) => items.length > 0)
    .map((one) => tableOf(one.items.map(named), columnsOf(one, options)));
  print(tables.join("\n\n"));
}

export default async function get(options: Options, first: string, names: string[]): Promise<void> {
  const { output, allNamespaces } = options;
  const template = output?.startsWith("jsonpath=") && compileJsonPathTemplate(output.slice("jsonpath=".length));
  await CommandContext.with(options, async (context) => {
    const selections = await selectObjects(context, first, names, options);
    if (options.watch) return watch(context, options, selections);
    const items = selections.flatMap((selection) => selection.items);
    const { kind, isWholeKind } = selections[0]!;
    const data = items.length === 1 && !isWholeKind ? items[0] : asList(items);
    if (isData(output)) return printData(data, output);
    if (template) return void process.stdout.write(template(data));
    if (output === "name") return void process.stdout.write(items.map((item) => `${resourceName(item)}\n`).join(""));

    const place = allNamespaces || !kind.namespaced ? "" : `the namespace ${context.namespace} of `;
    if (items.length === 0)
      return note(`No ${selections.length > 1 ? "objects" : kind.plural} in ${place}${context.location}.`);
    printTables(selections, options);
    await noteCaveats(context, items);
  });
}
