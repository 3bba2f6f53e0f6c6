import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";

const read = (...path) => readFileSync(join(repositoryFolder, ...path), "utf8");
const manifestOf = (folder) => JSON.parse(read(folder, "package.json"));
const providers = readdirSync(join(repositoryFolder, "packages")).filter((name) => name.startsWith("provider-"));

test.for(["packages/core", ...providers.map((name) => `packages/${name}`), "examples/provider"])(
  "%s shares zod with its users, since schemas cross package boundaries",
  (folder) => {
    const { dependencies = {}, peerDependencies = {} } = manifestOf(folder);
    expect(["zod" in dependencies, "zod" in peerDependencies]).toEqual([false, true]);
  },
);

test.for(providers)("%s requires the first core that has the entry point for providers", (name) => {
  expect(manifestOf(`packages/${name}`).peerDependencies["@ironherd/core"]).toBe(">=0.2.0");
});

test("CI's suites skip their build scripts, which would replace dist/ under the suites beside them", () => {
  const [, body] = /^suite\(\) \{\n([^]*?)^\}/m.exec(read(".ci/run"));
  expect(body).toMatch(/^ +npm run --ignore-scripts "\$1"/);
});
