// Prints the closing line of a CI run from vitest's JSON report and its exit status.

import { existsSync, readFileSync } from "node:fs";

const [file, status] = process.argv.slice(2);
const report = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
const { numPassedTests: passed = 0, numFailedTests = 0, numPendingTests: skipped = 0 } = report;
// A file that does not load, or an error outside any test, fails the run without failing a test.
const failed = Math.max(numFailedTests, Number(status !== "0"));
console.log(`${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ""}`);
