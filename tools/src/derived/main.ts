// Writes the files that follow from the source. With --check it writes nothing, and fails if one is out of date.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { repositoryFolder } from "../folders.ts";
import { apiReports } from "./api-report.ts";
import { cliReport } from "./grammar.ts";
import { publishedPackages, rootManifest } from "./packages.ts";
import { referencePages } from "./reference.ts";

const check = process.argv.includes("--check");
const packages = publishedPackages();
const files: [string, string][] = [
  ...(await apiReports(packages)),
  ["api/cli.txt", await cliReport()],
  ...(await referencePages()),
  ["package.json", rootManifest(packages)],
];

for (const [name, text] of files) {
  const path = join(repositoryFolder, name);
  const present = existsSync(path) ? readFileSync(path, "utf8") : "";
  if (present === text) continue;
  if (check) {
    const kept = new Set(text.split("\n"));
    const lost = present.split("\n").filter((line) => !kept.has(line));
    console.error([`${name} is out of date.`, ...lost.slice(0, 20).map((line) => `  - ${line}`)].join("\n"));
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    console.error(`Wrote ${name}`);
  }
}
if (process.exitCode)
  console.error(
    '\nRun "npm run derive" and read the difference. A line that leaves api/ or the reference breaks someone.',
  );
