// A general backup tool. As Velero does, it keeps labels, annotations and finalizers, and drops owners and status.

import { newFleet, simulatedWith } from "./fleet.ts";

const LEFT_OUT = ["Event", "Lease", "Namespace"];

/** Stops the fleet's manager, and returns its objects: Secrets first, and then by kind in alphabetical order. */
export async function saveAll(fleet) {
  await fleet.stop();
  const types = (await fleet.store.catalog()).types.filter(({ kind }) => !LEFT_OUT.includes(kind));
  const rank = ({ plural }) => (plural === "secrets" ? "" : plural);
  const saved = [];
  for (const type of types.toSorted((a, b) => rank(a).localeCompare(rank(b)))) {
    for (const { status: _status, metadata, ...content } of await fleet.list(type)) {
      const { namespace, name, labels, annotations, finalizers } = metadata;
      saved.push({ type, draft: { ...content, metadata: { namespace, name, labels, annotations, finalizers } } });
    }
  }
  return saved;
}

/** Splits saved objects into those of the given kinds and the rest. */
export const splitByKind = (saved, ...kinds) => [
  saved.filter(({ type }) => kinds.includes(type.kind)),
  saved.filter(({ type }) => !kinds.includes(type.kind)),
];

/** An empty store with a running manager, in front of the source's cloud. `calls` lists launches and terminations. */
export async function emptyTarget(source, { providers = [], change = {}, ...options } = {}) {
  const calls = [];
  const recording = simulatedWith(
    (driver) => ({
      ...driver,
      create: (...args) => (calls.push("launch"), driver.create(...args)),
      delete: (id) => (calls.push(`terminate ${id}`), driver.delete(id)),
    }),
    change,
  );
  const target = await newFleet({ providers: [recording, ...providers], ...options });
  return {
    ...target,
    calls,
    start: (overrides = {}) => target.manage({ stateDirectory: source.stateDirectory, ...overrides }),
    /** Creates the objects one by one, and lets the manager act on each. What exists already is skipped. */
    async restore(saved) {
      for (const { type, draft } of saved) {
        if (!(await target.store.get(type, draft.metadata))) await target.store.create(type, draft);
        await target.quiet();
      }
    },
  };
}
