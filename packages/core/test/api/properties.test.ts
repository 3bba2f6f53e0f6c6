// Seeded properties of the parsers and converters. Merge patches and substitution have theirs beside their examples.

import { isInputError, openEmbeddedStore, parseDuration, prepareManifests, Registry, substitute } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { parse, stringify } from "yaml";
import * as z from "zod";
import { convert, pathBefore } from "../../src/api/conversion.ts";
import { applyMergePatch, equal, nest } from "../../src/api/json.ts";
import { decodeText } from "../../src/api/text.ts";
import { parseYaml } from "../../src/api/yaml.ts";
import { parseIgnition } from "../../src/modules/hosted/ignition.ts";
import { decode, encode } from "../../src/ops/move/formats.ts";
import { merge } from "../../src/sdk/merge.ts";
import { cluster, healthCheck, pool, sourceOf } from "../support/fleet.ts";

const holds = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 100 });

const tricky = fc.constantFrom(
  "yes",
  "0644",
  "1e3",
  "~",
  "12:30",
  "2030-01-01",
  "a: b",
  "- x",
  " #",
  "*a",
  "two\nlines",
  "é✔",
);
const key = fc.oneof(fc.constantFrom("a", "b", "__proto__", "constructor"), tricky);
const data = fc
  .object({ key, maxDepth: 3, maxKeys: 3, values: [tricky, fc.string(), fc.integer(), fc.boolean()] })
  .map((value) => JSON.parse(JSON.stringify(value)));
const text = fc.string({ unit: "grapheme" }).filter((one) => !one.startsWith("\uFEFF"));

function failureOf(work) {
  try {
    return void work();
  } catch (error) {
    return error;
  }
}

test("text is the same in every encoding that is read", () => {
  holds(text, (plain) => {
    const utf16 = () => Buffer.from(`\uFEFF${plain}`, "utf16le");
    const forms = [Buffer.from(plain), Buffer.from(`\uFEFF${plain}`), utf16(), utf16().swap16()];
    expect(forms.map((bytes) => decodeText(bytes))).toEqual(forms.map(() => plain));
  });
});

test("a value comes back from YAML in any style, from JSON, and through an alias", () => {
  holds(data, fc.constantFrom("block", "flow"), fc.constantFrom("\n", "\r\n"), (value, collectionStyle, lineBreak) => {
    const twice = [value, value];
    for (const written of [stringify(twice, { version: "1.1", collectionStyle }), JSON.stringify(twice, undefined, 1)])
      expect(JSON.stringify(parseYaml(written.replaceAll("\n", lineBreak))[0].value)).toBe(JSON.stringify(twice));
  });
});

test("any text gives values or a line and a cause, and the library accepts what is accepted", () => {
  const scrap = fc.constantFrom(
    "a",
    "b",
    ": ",
    "- ",
    "\n",
    "  ",
    "[",
    "]",
    "{",
    "}",
    ", ",
    "&x ",
    "*x ",
    "<<: ",
    '"',
    "? ",
  );
  fc.assert(
    fc.property(fc.string({ unit: scrap, maxLength: 12 }), (written) => {
      const [document] = parseYaml(written);
      const outcome = document?.problem
        ? document.line >= 1 && document.line <= written.split("\n").length
        : equal(document?.value ?? null, parse(written, { version: "1.1", logLevel: "error" }));
      expect(outcome).toBe(true);
    }),
    { seed: 1, numRuns: 1_000 },
  );
});

test("a duration is the sum of its parts, and anything else beside it spoils it", () => {
  holds(fc.nat(99), fc.nat(99), fc.nat(99), fc.constantFrom(" ", "-", "x", "d", "1"), (h, m, s, junk) => {
    expect(parseDuration(`${h}h${m}m${s}s`)).toBe(((h * 60 + m) * 60 + s) * 1_000);
    expect(parseDuration(`${h}h${m}s${junk}`)).toBeUndefined();
  });
});

test("a variable's value is put in as it is, and any template is filled or refused as input", () => {
  const scrap = fc.constantFrom("${", "}", "A", "$", ":=", "#", "%", "/", "*", ":", "1", "[", "\\", "^");
  holds(fc.string({ unit: scrap }), fc.string({ unit: scrap }), (value, template) => {
    const fill = (written) => substitute([{ name: "t", text: written }], { A: value })[0].text;
    expect(fill("<${A}>")).toBe(`<${value}>`);
    const failure = failureOf(() => fill(`\${A${template}`));
    expect(failure === undefined || isInputError(failure)).toBe(true);
  });
});

test("applying a manifest gives what it says, keeps what others set, and changes nothing the second time", () => {
  const manifest = (spec) => ({ apiVersion: "example.com/v1", kind: "Thing", metadata: { name: "a" }, spec });
  holds(data, data, (first, second) => {
    const live = applyMergePatch(merge(undefined, manifest(first)), { spec: { others: 1 } });
    const merged = merge(live, manifest(second));
    expect(equal(merged.spec, { ...second, others: 1 })).toBe(true);
    expect(equal(merge(merged, manifest(second)), merged)).toBe(true);
  });
});

test("a move's record comes back whole, and is refused if it is cut anywhere", () => {
  const schema = z.object({ note: z.string() });
  holds(text, fc.nat(), (note, cut) => {
    const encoded = encode({ note });
    expect(decode(schema, encoded, "it")).toEqual({ note });
    expect(() => decode(schema, encoded.slice(0, cut % encoded.length), "it")).toThrow("it has been damaged");
  });
});

test("an Ignition config keeps the fields that Ironherd does not know", () => {
  holds(data, (extra) => {
    const config = { ignition: { version: "3.4.0", extra }, extra };
    expect(equal(parseIgnition(Buffer.from(JSON.stringify(config)), "s"), config)).toBe(true);
  });
});

const registry = new Registry([simulatedProvider]);
const conversions = registry.kinds.flatMap(({ kind, convertsFrom = {} }) =>
  Object.values(convertsFrom).flatMap((table) => (table.length > 0 ? [{ kind, table }] : [])),
);

test.for(conversions)("converting a $kind loses no value in silence, and can say where each one was", ({ table }) => {
  const value = fc.constantFrom("canary", "5m", 7, true, ["canary"], { canary: "canary" }, [{ canary: "canary" }]);
  // A change may apply to a field that an earlier one has moved.
  const fields = table.map(({ from }, index) => pathBefore(from.split("."), table.slice(0, index)).join("."));
  holds(fc.constantFrom(...fields), value, (from, given) => {
    const source = { apiVersion: "old", kind: "K", metadata: { name: "a" }, ...nest(from.split("."), given) };
    const before = JSON.stringify(source);
    const { manifest, problems } = convert(source, table, "new");
    const leaves = (node, path) =>
      typeof node === "object"
        ? Object.entries(node).flatMap(([step, inner]) => leaves(inner, [...path, step]))
        : [path];
    const origins = leaves(manifest, []).map((path) => pathBefore(path, table).join("."));
    expect(problems.length > 0 || origins.some((origin) => origin.startsWith(from))).toBe(true);
    expect(JSON.stringify(source)).toBe(before);
  });
});

test("a manifest with any value in any place is accepted or refused as input, never a crash", async () => {
  const store = await openEmbeddedStore();
  onTestFinished(() => store.close());
  const objects = JSON.parse(JSON.stringify([...cluster(), pool(1), healthCheck()]));
  const paths = (node, path) => [
    path,
    ...(typeof node === "object" ? Object.keys(node).flatMap((step) => paths(node[step], [...path, step])) : []),
  ];
  const places = objects.flatMap((object, index) => paths(object, []).map((path) => ({ index, path })));
  const wrong = fc.constantFrom(null, "", "x", -1, 1.5, true, [], [null], ["x"], {}, { x: {} });

  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...places), wrong, fc.boolean(), async ({ index, path }, value, old) => {
      const { apiVersion } = objects[index];
      const base = { ...objects[index], apiVersion: old ? apiVersion.replace("v1beta2", "v1beta1") : apiVersion };
      const replaced = applyMergePatch(applyMergePatch(base, nest(path, null)), nest(path, value));
      const input = sourceOf(objects.with(index, replaced));
      const failure = await prepareManifests([input], { store, registry }).then(
        () => undefined,
        (error) => error,
      );
      expect(isInputError(failure) ? undefined : failure).toBeUndefined();
    }),
    { seed: 1, numRuns: 250 },
  );
});
