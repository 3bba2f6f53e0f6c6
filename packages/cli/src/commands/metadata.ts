import { InputError } from "@ironherd/core/provider";
import { changeObject, type ChangeOptions, resourceName } from "../changing.ts";
import { CommandContext } from "../context.ts";
import { selectObjects } from "../selection.ts";

interface Options extends ChangeOptions {
  overwrite?: boolean;
  selector?: string;
}

const VERBS = {
  labels: { done: "labeled", unchanged: "not labeled" },
  annotations: { done: "annotated", unchanged: "annotated" },
};

const isChange = (word: string) => /^[^=]+=|-$/.test(word);

function parseChange(word: string): [key: string, value: string | null] {
  const at = word.indexOf("=");
  return at < 0 ? [word.slice(0, -1), null] : [word.slice(0, at), word.slice(at + 1)];
}

/** The command `label` or `annotate`. */
export const setter = (field: keyof typeof VERBS) => async (options: Options, first: string, words: string[]) => {
  const [names, changes] = [words.filter((word) => !isChange(word)), words.filter(isChange).map(parseChange)];
  if (changes.length === 0) throw new InputError("give at least one KEY=VALUE, or KEY- to remove a key");
  await CommandContext.with(options, async (context) => {
    const found = await selectObjects(context, first, names, options);
    if (found.some(({ isWholeKind }) => isWholeKind) && options.selector === undefined)
      throw new InputError(`say which ${first}: give a name, or -l`);
    const objects = found.flatMap(({ kind, items }) => items.map((object) => ({ kind, object })));
    if (objects.length === 0) throw new Error(`no ${first} matches ${options.selector}`);
    for (const { object } of options.overwrite ? [] : objects) {
      const present = object.metadata[field] ?? {};
      const [key] =
        changes.find(([name, value]) => value !== null && Object.hasOwn(present, name) && present[name] !== value) ??
        [];
      if (key)
        throw new InputError(
          `${resourceName(object)} already has ${key}=${present[key]}: add --overwrite to replace it`,
        );
    }
    const onlyRemoves = field === "labels" && changes.every(([, value]) => value === null);
    const verbs = { ...VERBS[field], ...(onlyRemoves && { done: "unlabeled" }) };
    for (const { kind, object } of objects)
      await changeObject(
        context,
        options,
        { kind, object, cluster: undefined, pause: undefined },
        { metadata: { [field]: Object.fromEntries(changes) } },
        verbs,
      );
  });
};
