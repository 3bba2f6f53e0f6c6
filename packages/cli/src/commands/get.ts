import { assertInstalled, cellOf, type Column, findKind, InputError, type KubeObject, listAll } from "@ironherd/core";
import { asList, isData, note, print, printData, renderTable } from "../output/data.ts";
import { type GlobalOptions, Session, splitTarget } from "../session.ts";

interface Options extends GlobalOptions {
  allNamespaces?: boolean;
}

const NAMESPACE: Column = { name: "Namespace", jsonPath: ".metadata.namespace" };
const NAME: Column = { name: "Name", jsonPath: ".metadata.name" };
const AGE: Column = { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" };

function tableOf(items: readonly KubeObject[], all: readonly Column[], wide: boolean): string {
  const columns = all.filter((column) => wide || !column.wide);
  const now = Date.now();
  return renderTable([
    columns.map(({ name }) => name.toUpperCase()),
    ...items.map((item) => columns.map((column) => cellOf(column, item, now))),
  ]);
}

export default async function get(options: Options, first: string, second?: string): Promise<void> {
  const { output, allNamespaces } = options;
  const { kind: word, name } = splitTarget(first, second);
  if (name !== undefined && allNamespaces)
    throw new InputError("a name needs one namespace, so it cannot go with --all-namespaces");

  await Session.with(options, async (session) => {
    const kind = findKind(session.registry, word);
    const namespace = allNamespaces || !kind.namespaced ? undefined : session.namespace;
    const list = async () => {
      await assertInstalled(session.store, [kind]);
      return (await listAll(session.store, kind, { namespace })).items;
    };
    const items = name === undefined ? await list() : [(await session.find(word, name)).object];

    if (isData(output)) return printData(name === undefined ? asList(items) : items[0], output);
    if (items.length === 0)
      return note(`No ${kind.plural}${namespace ? ` in the namespace ${namespace} of` : " in"} ${session.location}.`);
    const columns = [...(allNamespaces && kind.namespaced ? [NAMESPACE] : []), NAME, ...(kind.columns ?? [AGE])];
    print(tableOf(items, columns, output === "wide"));
  });
}
