// The rules of docs/architecture.md that the linter cannot check.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const PACKAGES = join(import.meta.dirname, "../..");

const sources = readdirSync(PACKAGES).flatMap((name) =>
  readdirSync(join(PACKAGES, name, "src"), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .map((file) => ({ path: `${name}/${file}`, text: readFileSync(join(PACKAGES, name, "src", file), "utf8") })),
);

const filesWith = (pattern, among) =>
  sources.filter(({ path, text }) => among.test(path) && pattern.test(text)).map(({ path }) => path);

test("only modules/, manager/ and the entry points know hosted clusters", () => {
  const knowing = filesWith(/hosted|node-? ?pool|ExternalInfra/i, /^core\//);
  expect(knowing.filter((path) => !/^core\/(modules|manager)\//.test(path))).toEqual([
    "core/engine.ts",
    "core/provider.ts",
  ]);
});

test("Metal3 is only in the defaults for foreign kinds", () => {
  expect(filesWith(/metal3|BareMetalHost/i, /^core\//)).toEqual(["core/sdk/foreign-kinds.ts"]);
});

test("every controller is made by defineController", () => {
  expect(filesWith(/implements Controller\b|\bController<\w+> = |\): Controller</, /./)).toEqual([
    "core/reconciler/define-controller.ts",
  ]);
});

test("only the controllers that record a launch add their finalizer themselves", () => {
  expect(filesWith(/addFinalizer: "manual"/, /./)).toEqual([
    "core/controllers/infra-cluster/controller.ts",
    "core/controllers/infra-machine/controller.ts",
    "core/controllers/infra-pool/controller.ts",
  ]);
});
