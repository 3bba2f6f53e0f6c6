import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";

const textOf = (file) => readFileSync(join(repositoryFolder, file), "utf8");

/** Each way in which the source gives a reason. Every quoted word in the first group is one. */
const PATTERNS = [
  /\b(?:yes|no|unknown|waiting|now)\(\s*([^,()]*)[,)]/g,
  /\bcondition\(\s*(?:true|false),\s*("\w+")/g,
  /\bhooks\([\w.]+, ("\w+")/g,
  /new WaitingError\([^;]*?,\s*("\w+"),?\s*\);/g,
  /(?<!"Normal",\s+)\breason(?::| =) ([^,;}\n]*)/g,
  /(?:const (?:InstanceReason|HELD_BY_USER|NOT_RENEWED|APPLIED|AT_LAST_HOOK|DELETING_\w+)|type (?:Delivery|ProviderFailure)) =([^;]*);/g,
];

/** What the helpers and templates make of a word. */
const DERIVED: [RegExp, (word: string) => string[]][] = [
  [/\bflag\("(\w+)"/g, (word) => [word, `Not${word}`]],
  [/\ballOf\("(\w+)"/g, (word) => [word, `Not${word}`, `${word}Unknown`]],
  [/conditionDeadlines\("(\w+)"/g, (word) => [`Unhealthy${word}`]],
];

test("every condition reason in the source is on the troubleshooting page", () => {
  const folders = readdirSync(join(repositoryFolder, "packages")).map((name) => join("packages", name, "src"));
  const files = folders.flatMap((folder) =>
    readdirSync(join(repositoryFolder, folder), { recursive: true }).map((file) => join(folder, file)),
  );
  const source = files
    .filter((file) => file.endsWith(".ts"))
    .map(textOf)
    .join("\n");
  const reasons = new Set([
    ...PATTERNS.flatMap((pattern) =>
      [...source.matchAll(pattern)].flatMap(([, text]) => text.match(/(?<=")[A-Z]\w+(?=")/g) ?? []),
    ),
    ...DERIVED.flatMap(([pattern, derive]) => [...source.matchAll(pattern)].flatMap(([, word]) => derive(word))),
  ]);
  // This one is for the API server, in a CEL rule.
  reasons.delete("FieldValueInvalid");
  const page = textOf("docs/troubleshooting.md");
  expect([...reasons]).toEqual(
    expect.arrayContaining(["InstanceLost", "PoolExhausted", "Throttled", "NotScalingUp", "LiveISO"]),
  );
  expect([...reasons].filter((reason) => !page.includes(`\`${reason}\``))).toEqual([]);
});

test("the tutorial shows the example provider as it is", () => {
  for (const file of ["api", "cluster", "machine", "index"])
    expect(textOf("docs/tutorial.md")).toContain(textOf(`examples/provider/src/${file}.ts`));
});
