// Finds the objects that arguments such as `md,machines`, `machine a b` or `md/a machine/b` name.

import { assertInstalled, parseSelector, type Target } from "@ironherd/core/engine";
import { InputError, type KubeObject, listAll } from "@ironherd/core/provider";
import { CommandContext } from "./context.ts";

type NamedKind = Target["kind"];

export interface Selection {
  kind: NamedKind;
  items: KubeObject[];
  /** No name was given. */
  isWholeKind: boolean;
}

interface Filter {
  selector?: string;
  allNamespaces?: boolean;
}

/** "all" stands for every namespaced kind of Ironherd and its providers. */
async function kindsOf(context: CommandContext, words: string): Promise<NamedKind[]> {
  const served = async () => {
    const kinds = context.registry.kinds.filter(({ namespaced }) => namespaced);
    const found = await Promise.all(
      kinds.map(async (kind) => context.store.home === "embedded" || context.store.discover(kind)),
    );
    return kinds.filter((_, index) => found[index]);
  };
  const kinds = await Promise.all(
    words.split(",").map(async (word) => (word === "all" ? served() : [await context.kind(word)])),
  );
  return [...new Set(kinds.flat())];
}

export async function selectObjects(
  context: CommandContext,
  first: string,
  names: readonly string[],
  filter: Filter,
): Promise<Selection[]> {
  const { store } = context;
  const isQualified = first.includes("/");
  if (isQualified || names.length > 0) {
    if (filter.allNamespaces) throw new InputError("a name needs one namespace, so it cannot go with --all-namespaces");
    if (filter.selector !== undefined) throw new InputError("give either names or a selector");
    if (names.some((name) => name.includes("/") !== isQualified)) throw new InputError("give KIND NAME or KIND/NAME");
    const titles = isQualified
      ? [first, ...names]
      : first.split(",").flatMap((kind) => names.map((name) => `${kind}/${name}`));
    const targets = await Promise.all(titles.map((title) => context.find(title, undefined)));
    const kinds = [...new Set(targets.map(({ kind }) => kind))];
    return kinds.map((kind) => ({
      kind,
      items: targets.filter((one) => one.kind === kind).map(({ object }) => object),
      isWholeKind: false,
    }));
  }
  const selector = filter.selector ? parseSelector(filter.selector) : undefined;
  const kinds = await kindsOf(context, first);
  await assertInstalled(store, kinds.length > 0 ? kinds : undefined);
  const list = async (kind: NamedKind) => {
    const namespace = filter.allNamespaces || !kind.namespaced ? undefined : context.namespace;
    return { kind, items: (await listAll(store, kind, { namespace, selector })).items, isWholeKind: true };
  };
  return Promise.all(kinds.map(list));
}
