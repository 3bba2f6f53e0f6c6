// Prints the failed tests and the closing line of a CI run, from vitest's JSON reports and the number of failed suites.

import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";

const [folder, failedSuites] = process.argv.slice(2);
const reports = readdirSync(folder)
  .filter((file) => file.endsWith(".json"))
  .map((file) => JSON.parse(readFileSync(join(folder, file), "utf8")));

for (const { name, message, assertionResults } of reports.flatMap(({ testResults }) => testResults)) {
  const file = relative(".", name);
  if (message) console.log(`FAILED ${file}: ${message}`);
  for (const { status, fullName, failureMessages } of assertionResults)
    if (status === "failed") console.log(`FAILED ${file}: ${fullName}\n  ${failureMessages[0]?.split("\n")[0]}`);
}

const sum = (field) => reports.reduce((total, report) => total + report[field], 0);
// A file that does not load, or an error outside any test, fails a suite without failing a test.
const failed = Math.max(sum("numFailedTests"), Number(failedSuites));
const skipped = sum("numPendingTests");
console.log(`${sum("numPassedTests")} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ""}`);
