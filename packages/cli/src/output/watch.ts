import { cellOf } from "@ironherd/core/engine";
import {
  type Column,
  follow,
  type KubeObject,
  type LabelSelector,
  matchesSelector,
  messageOf,
  type ObjectRef,
  type ResourceType,
  type Store,
  systemClock,
} from "@ironherd/core/provider";
import { formatData, isData, note, print, renderTable } from "./data.ts";

type Change = { object: KubeObject; deleted: boolean };

/** Every object once, then each change, across broken connections, until the signal is aborted. */
export async function* changesTo(
  store: Store,
  type: ResourceType,
  scope: Partial<ObjectRef>,
  signal: AbortSignal,
): AsyncGenerator<Change[]> {
  const known = new Map<string, KubeObject>();
  for await (const event of follow({ store, type, scope, clock: systemClock }, signal)) {
    let changes: Change[] = [];
    if (event.type === "failed") note(`warning: ${messageOf(event.error)}`);
    else if (event.type === "replaced") {
      const listed = new Set(event.items.map(({ metadata }) => metadata.uid));
      const gone = [...known.values()].filter(({ metadata }) => !listed.has(metadata.uid));
      const fresh = event.items.filter(
        ({ metadata }) => known.get(metadata.uid)?.metadata.resourceVersion !== metadata.resourceVersion,
      );
      changes = [...gone, ...fresh].map((object) => ({ object, deleted: !listed.has(object.metadata.uid) }));
    } else if (event.type !== "bookmark") changes = [{ object: event.object, deleted: event.type === "deleted" }];
    for (const { object, deleted } of changes) {
      if (deleted) known.delete(object.metadata.uid);
      else known.set(object.metadata.uid, object);
    }
    if (changes.length > 0) yield changes;
  }
}

/** A row is printed again only if it reads differently, and columns only ever widen. */
export async function printChanges(
  changes: AsyncIterable<Change[]>,
  columns: readonly Column[],
  output: string | undefined,
): Promise<void> {
  const shown = new Map<string, string>();
  const heading = columns.map(({ name }) => name.toUpperCase());
  let widest: string[] | undefined;
  for await (const batch of changes) {
    if (isData(output)) {
      for (const { object } of batch) print(`${output === "yaml" ? "---\n" : ""}${await formatData(object, output)}`);
      continue;
    }
    const rows = batch.flatMap(({ object, deleted }) => {
      const row = [...columns.map((column) => cellOf(column, object, Date.now())), ...(deleted ? ["(deleted)"] : [])];
      const lasting = row.filter((_, index) => columns[index]?.type !== "date").join();
      const same = shown.get(object.metadata.uid) === lasting;
      if (deleted) shown.delete(object.metadata.uid);
      else shown.set(object.metadata.uid, lasting);
      return same ? [] : [row];
    });
    const lines = renderTable([widest ?? heading, ...rows])
      .split("\n")
      .slice(widest ? 1 : 0);
    if (lines.length > 0) print(lines.join("\n"));
    widest = (widest ?? heading).map((cell, index) =>
      rows.reduce((most, row) => most.padEnd(row[index]?.length ?? 0), cell),
    );
  }
}

/** An object that loses its labels counts as deleted, as with kubectl. */
export async function* matching(changes: AsyncIterable<Change[]>, selector: LabelSelector): AsyncGenerator<Change[]> {
  const shown = new Set<string>();
  for await (const batch of changes)
    yield batch.flatMap(({ object, deleted }): Change[] => {
      const { uid, labels } = object.metadata;
      if (deleted || !matchesSelector(selector, labels)) return shown.delete(uid) ? [{ object, deleted: true }] : [];
      shown.add(uid);
      return [{ object, deleted }];
    });
}
