// Runs a suite on the embedded store and on a real API server, each test in a namespace of its own.

import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, describe } from "vitest";
import { quickstartOf } from "./quickstart.ts";
import { newUser } from "./user.ts";

/** Returns a function that gives a user whose quickstart is up, with `kubectl` where there is an API server. */
export function quickstartsOn(home: "embedded" | "kubernetes") {
  let [lab, serial] = [undefined, 0];
  beforeAll(async () => {
    if (home === "kubernetes") lab = await startKubernetes();
  });
  afterAll(() => lab?.stop());
  return async ({ workers = 2 } = {}) => {
    const namespace = `test-${++serial}`;
    const store = lab ? ["--kubeconfig", lab.kubeconfig, "--provider", "simulated"] : ["--state", "state"];
    if (lab && serial === 1) await newUser().ironherd("install", "--crds-only", ...store);
    const user = newUser({ flags: [...store, "-n", namespace] });
    const quickstart = quickstartOf(user, { workers });
    const brought = await user.ironherd("up", "-f", quickstart.file);
    /** The words of `line` are the arguments. */
    const say = async (line, ...more) => (await user.ironherd(...line.split(" "), ...more)).stdout;
    const attempt = (line, ...more) => user.run([...line.split(" "), ...more]);
    const kubectl = (line, ...more) => lab.kubectl(["-n", namespace, ...line.split(" "), ...more]);
    return { ...user, ...quickstart, namespace, brought, say, attempt, kubectl };
  };
}

export function onBothStores(title: string, suite: (open: ReturnType<typeof quickstartsOn>) => void): void {
  describe(`${title}, on the embedded store`, () => {
    suite(quickstartsOn("embedded"));
  });
  needs("kubernetes")(`${title}, on an API server`, () => suite(quickstartsOn("kubernetes")));
}
