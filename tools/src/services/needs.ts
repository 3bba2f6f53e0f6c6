import { describe, test } from "vitest";
import { sharedFolder } from "../folders.ts";
import { remedyFor, services, type ServiceName } from "./catalog.ts";
import { missingPrograms } from "./locate.ts";

type Describe = (title: string, suite: () => void | Promise<void>) => void;

/**
 * A `describe` for suites that need real services or the shared folder. Without them the suite is skipped
 * and says why, except that in CI a missing service fails: a green run there must mean that it ran.
 */
export function needs(...requirements: (ServiceName | "shared")[]): Describe {
  const problems = requirements.filter((name) => name !== "shared").flatMap(problemsWith);
  if (problems.length > 0 && process.env.CI === "true") return failing(problems.join(" "));
  if (requirements.includes("shared") && !sharedFolder()) {
    problems.push("The optional shared folder is not beside the repository.");
  }
  return problems.length > 0 ? skipped(problems.join(" ")) : describe;
}

function problemsWith(name: ServiceName): string[] {
  const obstacle = services[name].obstacle?.();
  if (obstacle) return [obstacle];
  const missing = missingPrograms(services[name]);
  return missing.length > 0 ? [`Not found: ${missing.join(", ")}. ${remedyFor(services[name])}`] : [];
}

// Neither stand-in calls the suite's body, which may read what is missing while it declares its tests.
function skipped(reason: string): Describe {
  return (title) => test.skip(`${title} (skipped. ${reason})`, () => {});
}

function failing(reason: string): Describe {
  return (title) =>
    test(title, () => {
      throw new Error(reason);
    });
}
