import { readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";

const released = readFileSync(new URL("fixtures/released-names.txt", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => line.split(": "));

// `npm run derive -- --check` keeps the reports in step with the source.
test.for(released)("%s still exports every name that a release has exported", ([entry, names]) => {
  const report = readFileSync(join(repositoryFolder, "api", `${entry}.txt`), "utf8");
  const exports = report.matchAll(/^export (?:(?:const|function|class|interface|type) |\{ \w+ as )?(\w+)/gm);
  const present = new Set([...exports].map(([, name]) => name));
  expect(names.split(" ").filter((name) => !present.has(name))).toEqual([]);
});
