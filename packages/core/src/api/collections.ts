/** Groups the items by key, and returns a function that looks up one group. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): (key: string) => T[] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return (key) => groups.get(key) ?? [];
}

/** One item for each key: the last that has it. */
export const uniqueBy = <T>(items: readonly T[], keyOf: (item: T) => string) => [
  ...new Map(items.map((item) => [keyOf(item), item])).values(),
];

/** Returns the starting points and everything reachable from them. */
export function closure<T>(starts: Iterable<T>, next: (from: T) => Iterable<T>): Set<T> {
  const reached = new Set(starts);
  for (const from of reached) for (const to of next(from)) reached.add(to);
  return reached;
}

/** Makes the given object the `this` of a subclass, which then adds its private fields to that object. */
// oxlint-disable-next-line no-extraneous-class
class Existing {
  constructor(object: object) {
    return object;
  }
}

/**
 * Computes once for each object. Objects from a store never change in place, so the result stays true. It is kept in a
 * private field, since a WeakMap would give the garbage collector an entry to trace for every object of a fleet.
 */
export function memoized<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  class Memo extends Existing {
    readonly #value: Value;

    constructor(key: Key, value: Value) {
      super(key);
      this.#value = value;
    }

    static of = (key: Key): Value => {
      if (#value in key) return key.#value;
      return Object.isExtensible(key) ? new Memo(key, compute(key)).#value : compute(key);
    };
  }
  return Memo.of;
}
