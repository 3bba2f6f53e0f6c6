import { assertInstalled, cellOf } from "@ironherd/core/engine";
import { type Column, InputError, type KubeObject, listAll } from "@ironherd/core/provider";
import { type GlobalOptions, CommandContext, splitTarget } from "../context.ts";
import { asList, isData, note, print, printData, renderTable } from "../output/data.ts";
import { changesTo, printChanges } from "../output/watch.ts";
import { interruptibly } from "../signals.ts";

interface Options extends GlobalOptions {
  allNamespaces?: boolean;
  watch?: boolean;
}

const NAMESPACE: Column = { name: "Namespace", jsonPath: ".metadata.namespace" };
const NAME: Column = { name: "Name", jsonPath: ".metadata.name" };
const AGE: Column = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" };

const rowOf = (item: KubeObject, columns: readonly Column[]) =>
  columns.map((column) => cellOf(column, item, Date.now()));

const tableOf = (items: readonly KubeObject[], columns: readonly Column[]) =>
  renderTable([columns.map(({ name }) => name.toUpperCase()), ...items.map((item) => rowOf(item, columns))]);

export default async function get(options: Options, first: string, second?: string): Promise<void> {
  const { output, allNamespaces } = options;
  const { kind: word, name } = splitTarget(first, second);
  if (name !== undefined && allNamespaces)
    throw new InputError("a name needs one namespace, so it cannot go with --all-namespaces");

  await CommandContext.with(options, async (context) => {
    const kind = await context.kind(word);
    const namespace = allNamespaces || !kind.namespaced ? undefined : context.namespace;
    const all = [...(allNamespaces && kind.namespaced ? [NAMESPACE] : []), NAME, ...(kind.columns ?? [AGE])];
    const columns = all.filter((column) => output === "wide" || !column.wide);
    if (name === undefined) await assertInstalled(context.store, [kind]);
    const one = name === undefined ? undefined : (await context.find(word, name)).object;
    if (options.watch) {
      if (!context.exists) throw new InputError(`${context.location} does not exist yet, so there is nothing to watch`);
      return interruptibly((signal) =>
        printChanges(changesTo(context.store, kind, { namespace, name }, signal), columns, output),
      );
    }

    const items = one ? [one] : (await listAll(context.store, kind, { namespace })).items;
    if (isData(output)) return printData(one ?? asList(items), output);
    if (items.length === 0)
      return note(`No ${kind.plural}${namespace ? ` in the namespace ${namespace} of` : " in"} ${context.location}.`);
    print(tableOf(items, columns));
  });
}
