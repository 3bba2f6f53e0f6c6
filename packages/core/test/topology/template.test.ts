import { describe, expect, test } from "vitest";
import { FUNCTIONS } from "../../src/modules/topology/template/functions/all.ts";
import { parseTemplate, TemplateError } from "../../src/modules/topology/template/template.ts";
import { DATA, FAILURES, RENDERS } from "./template-cases.ts";

const render = (text: string, data: unknown = DATA) => parseTemplate(text).render(data);

describe("a template", () => {
  test.each(RENDERS)("renders %j", (text, expected) => {
    expect(render(text)).toBe(expected);
  });

  test.each(FAILURES)("refuses %j", (text, message) => {
    expect(() => render(text)).toThrow(new TemplateError(message));
  });

  test("has a case for every function that returns", () => {
    const used = new Set(RENDERS.flatMap(([text]) => text.match(/\w+/g) ?? []));
    expect([...FUNCTIONS.keys()].filter((name) => !used.has(name))).toEqual(["fail"]);
  });

  test.each("env expandenv now randInt uuidv4 shuffle genCA bcrypt getHostByName include call constructor".split(" "))(
    "refuses %s when it is parsed",
    (name) => {
      expect(() => parseTemplate(`\n{{ if false }}{{ ${name} }}{{ end }}`)).toThrow(
        `line 2: function "${name}" is not supported`,
      );
    },
  );

  test("fails on a missing key if asked to, but not on a null", () => {
    const strictly = (text: string) => parseTemplate(text).render(DATA, { missingKey: "error" });
    expect(() => strictly("{{ .map.z }}")).toThrow('line 1: map has no entry for key "z"');
    expect(strictly('{{ .nothing }} {{ index . "z" }}')).toBe("<no value> <no value>");
  });

  test("shows the message of fail only if it is a literal", () => {
    expect(() => render('{{ fail "set a region" }}')).toThrow("line 1: fail: set a region");
    expect(() => render('{{ fail (print "bad " .name) }}')).toThrow(/^line 1: fail: the message is left out(?!.*web)/);
  });

  test("changes neither its data nor its next render", () => {
    const json = '{"a":{"n":1},"__proto__":{"b":2}}';
    const data = JSON.parse(json);
    const template = parseTemplate(
      '{{ $_ := set .a "n" (add1 .a.n) }}{{ $_ := merge .a .__proto__ }}{{ unset . "__proto__" }}',
    );
    expect([template.render(data), template.render(data)]).toEqual(["map[a:map[b:2 n:2]]", "map[a:map[b:2 n:2]]"]);
    expect(JSON.stringify(data)).toBe(json);
  });

  // Helm cannot confirm these. It has its own fromJson, an older spf13/cast than Cluster API, and Go's random key order.
  test("follows Sprig where Helm differs, and lists keys in order", () => {
    expect(render('{{ fromJson "[1]" }} {{ fromJson "{" }} {{ int "1.5" }} {{ keys .map }}')).toBe(
      "[1] <no value> 1 [a b]",
    );
  });
});

describe("the limits", () => {
  const STEPS = "the template takes more than the limit of 1000000 steps";
  const STRING = "a string is longer than the limit of 1048576 bytes";
  const LIST = "a list is longer than the limit of 100000 items";
  const NESTING = "the template nests deeper than the limit of 200 levels";
  const CYCLE = "a value contains itself, or nests deeper than the limit of 200 levels";
  const cyclic = '{{ $d := dict }}{{ $_ := set $d "d" $d }}';
  const doubled = "{{ $l := list }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}";
  const long = '{{ $s := repeat 100000 "a" }}';
  const aliases = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} {<<: [*a${n}, *a${n}]}`).join("\n");

  test.each([
    ["a long source", "a".repeat(65_537), "the template is longer than the limit of 65536 bytes"],
    ["a long loop", "{{ range 9000000000 }}{{ end }}", STEPS],
    ["long output", `${long}{{ range 11 }}{{ $s }}{{ end }}`, "the output is longer than the limit of 1048576 bytes"],
    ["recursion", '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}', NESTING],
    ["parentheses", `{{ ${"(".repeat(20_000)} }}`, NESTING],
    ["blocks", "{{if 1}}".repeat(5000), NESTING],
    ["repeat", '{{ repeat 9000000000 "a" }}', STRING],
    ["indent", '{{ indent 100000 (repeat 100000 "\\n") }}', STRING],
    ["replace", `${long}{{ replace "a" $s $s }}`, STRING],
    ["join", `${long}{{ join $s (until 10000) }}`, STRING],
    ["a printf width", '{{ printf "%9000000000d" 1 }}', STRING],
    ["a printf width on each item", '{{ printf "%900000d" (until 10000) }}', STRING],
    ["a printf precision", '{{ printf "%.900000f" 1.0 }}', "a precision is outside the limits of 0 and 1000"],
    ["until", "{{ until 9000000000 }}", LIST],
    ["seq", "{{ seq 9000000000 }}", LIST],
    ["a string that doubles", '{{ $s := "a" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}', STRING],
    ["a list that doubles", "{{ $l := list 1 }}{{ range 60 }}{{ $l = concat $l $l }}{{ end }}", LIST],
    ["printing shared lists", `${doubled}{{ $l }}`, STEPS],
    ...["$d", "toJson $d", "toYaml $d", "deepCopy $d", "deepEqual $d $d", "merge $d $d", "dict $d 1"].map((use) => [
      `a cycle in ${use}`,
      `${cyclic}{{ ${use} }}`,
      CYCLE,
    ]),
    ["deep JSON", '{{ fromJson (print (repeat 9000 "[") (repeat 9000 "]")) }}', CYCLE],
    ["YAML aliases", `{{ fromYaml \`a0: &a0 {b: 1}\n${aliases}\` }}`, STEPS],
    ["deep block YAML", '{{ fromYaml (repeat 50000 "- ") }}', CYCLE],
    ["deep flow YAML", '{{ fromYaml (repeat 50000 "[") }}', CYCLE],
    ["a YAML cycle", '{{ fromYaml "a: &a [*a]" }}', CYCLE],
    ["a slow search", `${long}{{ regexMatch "a{1000}b" $s }}`, STEPS],
    [
      "a long expression",
      `${long}{{ regexMatch $s "" }}`,
      "a regular expression is longer than the limit of 1024 bytes",
    ],
    ["a long path", `${long}{{ clean $s }}`, "a path is longer than the limit of 4096 bytes"],
  ])("stop %s", (_, text, message) => {
    expect(() => render(text)).toThrow(
      expect.objectContaining({ name: "TemplateError", message: expect.stringContaining(message) }),
    );
  });

  test("start afresh at each render", () => {
    const template = parseTemplate('{{ range 6 }}{{ repeat 1000000 "a" | len }} {{ end }}');
    expect([1, 2, 3].map(() => template.render({}))).toEqual(Array(3).fill("1000000 ".repeat(6)));
  });
});
