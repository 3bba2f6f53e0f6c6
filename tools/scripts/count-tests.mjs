// Prints the closing line of a CI run from vitest's JSON reports, and the number of suites that failed.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const [folder, failedSuites] = process.argv.slice(2);
const reports = readdirSync(folder)
  .filter((file) => file.endsWith(".json"))
  .map((file) => JSON.parse(readFileSync(join(folder, file), "utf8")));
const sum = (field) => reports.reduce((total, report) => total + report[field], 0);
// A file that does not load, or an error outside any test, fails a suite without failing a test.
const failed = Math.max(sum("numFailedTests"), Number(failedSuites));
const skipped = sum("numPendingTests");
console.log(`${sum("numPassedTests")} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ""}`);
