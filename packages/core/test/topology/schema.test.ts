// Each case is judged twice: against literal expectations, and by a CRD on a real API server.

import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { formatProblem } from "../../src/api/validate.ts";
import { schemaProblems, valueProblems, withDefaults } from "../../src/modules/topology/schema/schema.ts";

const RULES = "x-kubernetes-validations";
const PRESERVE = { "x-kubernetes-preserve-unknown-fields": true };
const INT_OR_STRING = { "x-kubernetes-int-or-string": true };
const text = { type: "string", maxLength: 64 };
const integer = { type: "integer" };
const object = (properties, more = {}) => ({ type: "object", properties, ...more });
const map = (additionalProperties, more = {}) => ({ type: "object", additionalProperties, ...more });
const list = (items, more = {}) => ({ type: "array", items, maxItems: 8, ...more });
const ruled = (schema, rule, more = {}) => ({ ...schema, [RULES]: [{ rule, ...more }] });
const protoKey = (value) => Object.fromEntries([["__proto__", value]]);

const format = (name, what, good, bad) => [
  { type: "string", format: name },
  ...good.map((value) => [value]),
  ...bad.map((value) => [value, `must be ${what}`]),
];
const rule = (schema, source, good, ...bad) => [
  ruled(schema, source),
  [good],
  ...bad.map((value) => [value, `must satisfy the rule ${source}`]),
];

/** A schema, then rows of [value, problems, { defaulted, old }]. */
const VALUES = [
  [text, ["a"], [1, "must be text; put the value in quotes"], [{ a: 1 }, "must be text"]],
  [{ type: "boolean" }, [false], ["true", "must be true or false"]],
  [
    { ...integer, minimum: 1, maximum: 3 },
    [1],
    [3],
    [0, "must be at least 1"],
    [4, "must be at most 3"],
    [1.5, "must be a whole number"],
  ],
  [
    { type: "number", minimum: 0, maximum: 1, exclusiveMinimum: true, exclusiveMaximum: true },
    [0.5],
    [0, "must be more than 0"],
    [1, "must be less than 1"],
  ],
  [
    { ...text, minLength: 2, maxLength: 2 },
    ["😀😀"],
    ["😀", "must have at least 2 characters"],
    ["abc", "must have at most 2 characters"],
  ],
  [{ ...text, pattern: "(?i)b[[:digit:]]\\z" }, ["aB1"], ["b1\n", "must match the pattern (?i)b[[:digit:]]\\z"]],
  [{ ...text, pattern: "^(a+)+$" }, [`${"a".repeat(60)}!`, "must match the pattern ^(a+)+$"]],
  [{ ...text, enum: ["a", "b"] }, ["a"], ["c", "must be one of a, b"]],
  [
    list(integer, { minItems: 1, maxItems: 2 }),
    [[1]],
    [[], "must not be empty"],
    [[1, 2, 3], "must have at most 2 items"],
    [[null], "[0] must be a whole number"],
  ],
  [
    map(text, { minProperties: 1, maxProperties: 1 }),
    [{ a: "" }],
    [{}, "must not be empty"],
    [{ a: "", b: "" }, "must have at most 1 field"],
    [{ a: [] }, "a must be text"],
  ],
  [
    object({ region: text }, { required: ["region"] }),
    [{ regoin: "a" }, "regoin is not a known field; did you mean region? | region is required"],
  ],
  [object({ a: object({}) }, PRESERVE), [{ b: { c: 1 } }], [{ a: { c: 1 } }, "a.c is not a known field"]],
  [list(object({}), PRESERVE), [[{ a: 1 }]]],
  [PRESERVE, [[{ a: 1 }]], ["a"]],
  [{ ...INT_OR_STRING, anyOf: [integer, { type: "string" }] }, [1], ["1%"]],
  [INT_OR_STRING, [true, "must be a whole number or text"], [1.5, "must be a whole number or text"]],
  [
    object({ a: text, b: text }, { oneOf: [{ required: ["a"] }, { required: ["b"] }] }),
    [{ a: "" }],
    [{ a: "", b: "" }, "must match exactly one of the schemas in oneOf, but matches 2"],
  ],
  [
    { ...integer, anyOf: [{ maximum: 1 }, { minimum: 5 }], allOf: [{ minimum: 0 }], not: { enum: [6] } },
    [5],
    [3, "must match at least one of the schemas in anyOf"],
    [-1, "must be at least 0"],
    [6, "must not match the schema in not"],
  ],
  [
    object({ a: { ...integer, default: 1 }, b: object({ c: { ...text, default: "c" } }) }, { default: { b: {} } }),
    [undefined, "", { defaulted: { a: 1, b: { c: "c" } } }],
    [{ a: null }, "", { defaulted: { a: 1 } }],
    [{ a: 0 }],
  ],
  [
    list(map(object({ on: { type: "boolean", default: false } }))),
    [[{ a: {} }], "", { defaulted: [{ a: { on: false } }] }],
  ],
  [list({ ...integer, default: 7 }), [[null, 1], "", { defaulted: [7, 1] }]],
  [
    object(protoKey({ ...integer, default: 1 })),
    [{}, "", { defaulted: protoKey(1) }],
    [protoKey("a"), "__proto__ must be a whole number"],
    [{ ...protoKey(1), constructor: 1 }, "constructor is not a known field"],
  ],

  format("ipv4", "an IPv4 address", ["10.0.0.1", "010.0.0.1", "::ffff:1.2.3.4"], ["10.0.0.256", "::1", ""]),
  format("ipv6", "an IPv6 address", ["::1"], ["10.0.0.1", "fe80::1%eth0"]),
  format(
    "cidr",
    "a CIDR block such as 10.0.0.0/16",
    ["10.0.0.1/8", "0.0.0.0/0", "fd00::/128"],
    ["10.0.0.0/33", "10.0.0.0"],
  ),
  format("mac", "a MAC address", ["00:1a:2B:3c:4d:5e", "001a.2b3c.4d5e"], ["00:1a-2b:3c:4d:5e", "00:1a:2b"]),
  format(
    "hostname",
    "a host name such as api.example.com",
    ["host", "my-host.example.com", "é.fr"],
    ["my-host", "a.b1", "-a.com", "a.com."],
  ),
  format(
    "uri",
    "a URI such as https://example.com/path",
    ["https://u:p@[::1]:80/a b?%", "/a", "urn:a:b"],
    ["a.com/b", "http://a b", "http://a:b", "/%zz", ""],
  ),
  format("email", "an email address", ["a.b@c", "A B <a@b.c>"], ["a", "a..b@c", "a b@c"]),
  format("uuid", "a UUID", ["123E4567e89b12d3a456426614174000"], ["123"]),
  format(
    "uuid4",
    "a version 4 UUID",
    ["123e4567-e89b-42d3-a456-426614174000"],
    ["123e4567-e89b-12d3-a456-426614174000"],
  ),
  format("date", "a date such as 2030-01-31", ["2028-02-29"], ["2030-02-29"]),
  format(
    "date-time",
    "a time such as 2030-01-31T12:00:00Z",
    ["2030-01-31t12:00:00.5+01:00"],
    ["2030-01-31T12:00:00", "2030-01-31T24:00:00Z"],
  ),
  format("duration", "a duration such as 1h30m", ["-1.5h3m", "0", "3 days"], ["5", "1 year"]),
  format("byte", "base64", ["YQ=="], ["YQ", "a-b_", ""]),
  format("isbn", "an ISBN", ["0321751043", "978-0321751041"], ["0321751044"]),
  format("creditcard", "a credit card number", ["4111 1111 1111 1111"], ["4111 1111 1111 1112"]),
  format("ssn", "a US social security number", ["111-11-1111"], ["111111111"]),
  format("rgbcolor", "a color such as rgb(255, 136, 0)", ["rgb(0, 1,255)"], ["rgb(0,1,256)"]),
  format("unheard-of", "", ["a"], []),

  rule(integer, "self / 2 == 1 // rounds down", 3, 4),
  rule({ type: "number" }, "self / 2.0 == 1.5", 3, 2),
  rule(INT_OR_STRING, "type(self) == int ? self < 5 : self.endsWith('%')", "5%", 5, "5"),
  rule(
    object({ "a-b.c": integer, namespace: integer, x__y: integer }),
    "self.a__dash__b__dot__c + self.__namespace__ == self.x__underscores__y",
    { "a-b.c": 1, namespace: 2, x__y: 3 },
    { "a-b.c": 1, namespace: 2, x__y: 4 },
  ),
  rule(
    map(integer),
    "'a-b' in self && self['__proto__'] == 1 && !has(self.constructor)",
    { "a-b": 1, ...protoKey(1) },
    {},
  ),
  rule(
    list(object({ n: integer })),
    "self.all(x, self.exists_one(y, x.n == y.n))",
    [{ n: 1 }, { n: 2 }],
    [{ n: 1 }, { n: 1 }],
  ),
  rule({ ...text, format: "duration" }, "self > duration('90m')", "1 day", "1.5h"),
  rule(
    { ...text, format: "date-time" },
    "self < timestamp('2030-01-01T00:00:00Z')",
    "2030-01-01T00:30:00+01:00",
    "2030-01-01T00:00:00Z",
  ),
  rule({ ...text, format: "byte" }, "self == b'a'", "YQ==", "Yg=="),
  rule(text, "self.matches('^(a+)+$')", "aa", `${"a".repeat(60)}!`),
  rule(text, "self.find('[0-9]+') == '12' && self.findAll('[0-9]+') == ['12', '3']", "a12b3", "a12", "a"),
  rule(text, "self.split(',', 2) == ['a', 'b,c'] && self.replace(',', '$&', 1) == 'a$&b,c'", "a,b,c", "a,b"),
  rule(text, "self.trim().lowerAscii() == 'a,b'", " A,B ", "a"),
  rule(
    list(integer),
    "self.isSorted() && self.sum() == 6 && self.min() == 1 && self.max() == 3 && self.indexOf(2) == 1",
    [1, 2, 3],
    [3, 2, 1],
    [],
  ),
  rule(
    list(integer),
    "sets.contains(self, [1]) && !sets.intersects(self, [3]) && !sets.equivalent(self, [1])",
    [1, 2],
    [2],
    [1, 3],
    [1, 1],
  ),
  rule(
    text,
    "isURL(self) && url(self).getScheme() == 'https' && url(self).getHostname() == '::1' && url(self).getPort() == '80'",
    "https://[::1]:80/",
    "a",
    "https://a:80",
  ),
  rule(text, "isIP(self) && ip(self).family() == 6", "fd00::1", "10.0.0.1", "010.0.0.1", "::ffff:1.2.3.4"),
  rule(
    text,
    "isCIDR(self) && cidr('10.0.0.0/8').containsCIDR(self) && cidr(self).containsIP('10.1.0.1')",
    "10.1.0.0/16",
    "10.0.0.0/7",
    "10.2.0.0/16",
    "a",
  ),
  rule(text, "isQuantity(self) && quantity(self).isGreaterThan(quantity('1G'))", "1Gi", "1e9", "1GB"),
  rule(
    text,
    "quantity(self).add(1).sub(quantity('500m')) == quantity('2') && sign(quantity(self)) == 1",
    "1.5",
    "1500k",
  ),
  [
    ruled(integer, "self >= oldSelf", { message: "it only grows" }),
    [1],
    [2, "", { old: 1 }],
    [1, "is not valid: it only grows", { old: 2 }],
  ],
  [
    map(ruled(integer, "self == oldSelf")),
    [{ a: 1, b: 2 }, "", { old: { a: 1 } }],
    [{ a: 2 }, "a must satisfy the rule self == oldSelf", { old: { a: 1 } }],
  ],
  [
    ruled(object({ "a.b": integer, c: text }), "false", {
      fieldPath: "['a.b']",
      message: "plain",
      messageExpression: "self.c",
      reason: "FieldValueForbidden",
    }),
    [{ c: "built" }, "a.b is not valid: built"],
    [{}, "a.b is not valid: plain"],
  ],
  [
    ruled(object({ a: integer }), "self.a > 0"),
    [{}, "cannot be checked by the rule self.a > 0: the field a is not set"],
  ],
  [
    ruled(text, "int(self) > 0"),
    ["secret", "cannot be checked by the rule int(self) > 0: an operation failed on this value"],
  ],
];

const rows = VALUES.flatMap(([schema, ...cases], index) =>
  cases.map(([value, problems = "", { defaulted = value, old } = {}]) => ({
    title: `${JSON.stringify(schema)} with ${JSON.stringify(value)}`,
    field: `v${index}`,
    schema,
    value,
    problems,
    defaulted,
    old,
  })),
);

/** Rows of [schema, the start of its problems]. */
const SCHEMAS = [
  [{ ...text, maxLenght: 1 }, "maxLenght is not a known field; did you mean maxLength?"],
  [{ type: "text" }, "type must be one of object, array, string, integer, number, boolean"],
  [object({ a: {} }), "properties.a.type is required"],
  [{ type: "array" }, "items is required for a list"],
  [{ ...integer, exclusiveMinimum: 1 }, "exclusiveMinimum must be true or false"],
  [map(text, { properties: { a: text } }), "additionalProperties cannot be set together with properties"],
  [{ ...text, anyOf: [text] }, "anyOf[0].type cannot be set inside allOf, anyOf, oneOf or not"],
  [{ ...text, pattern: "(?=a)" }, "pattern is not an RE2 pattern"],
  [{ ...integer, default: "1" }, "default must be a whole number"],
  [object({}, { default: { a: 1 } }), "default.a is not a known field"],
  [object({ a: { ...integer, default: 1 } }, { required: ["a"], default: {} }), "default.a is required"],
  [ruled({ ...integer, default: 0 }, "self > 0"), "default must satisfy the rule self > 0"],
  [ruled(integer, "self >"), `${RULES}[0].rule is not valid: at 1:6`],
  [ruled(integer, "slef > 0"), `${RULES}[0].rule is not valid: there is no variable slef`],
  [ruled(text, "self.isNice()"), `${RULES}[0].rule is not valid: Ironherd has no function .isNice()`],
  [ruled(text, "self.matches('(')"), `${RULES}[0].rule is not valid: error parsing regexp`],
  [
    ruled(list(object({ name: text })), "self.all(x, has(x.nam))"),
    `${RULES}[0].rule is not valid: the schema has no field nam; did you mean name?`,
  ],
  [list(ruled(integer, "self == oldSelf")), `items.${RULES}[0].rule cannot use oldSelf inside the items of a list`],
  [ruled(object({}), "true", { fieldPath: ".a" }), `${RULES}[0].fieldPath is not valid: the schema has no such field`],
  [ruled(text, "true", { messageExpression: "'a" }), `${RULES}[0].messageExpression is not valid`],
  [ruled(text, "true", { message: "a\nb" }), `${RULES}[0].message must be one line`],
].map(([schema, problem]) => ({ schema, problem }));

const said = async (problems) => (await problems).map(formatProblem).join(" | ");

test.for(rows)("$title", async ({ schema, value, problems, defaulted, old }) => {
  const before = JSON.stringify([schema, value]);
  expect(await schemaProblems(schema)).toEqual([]);
  expect(withDefaults(schema, value)).toEqual(defaulted);
  expect(await said(valueProblems(schema, defaulted, old))).toBe(problems);
  expect(JSON.stringify([schema, value])).toBe(before);
});

test.for(SCHEMAS)("a schema is refused: $problem", async ({ schema, problem }) => {
  expect((await said(schemaProblems(schema))).slice(0, problem.length)).toBe(problem);
});

describe("what a CRD cannot express", () => {
  test("uniqueItems ignores the order of keys", async () => {
    const items = [{ a: 1, b: 2 }, { a: 2 }, { b: 2, a: 1 }];
    expect(await said(valueProblems(list(map(integer), { uniqueItems: true }), items))).toBe(
      "[2] must not repeat item 0",
    );
  });

  test("examples and enum values are checked, and x-metadata and empty keywords are allowed", async () => {
    const schema = { ...integer, example: "a", enum: [0, 1], description: null, "x-metadata": { labels: { a: "b" } } };
    expect(await said(schemaProblems(ruled(schema, "self > 0")))).toBe(
      "example must be a whole number | enum[0] must satisfy the rule self > 0",
    );
  });

  test("a null without a default is refused, where the API server would drop it", async () => {
    const schema = object({ a: text });
    expect(await said(valueProblems(schema, withDefaults(schema, { a: null })))).toBe("a must be text");
  });

  test("a default is copied for each caller", () => {
    const schema = { ...PRESERVE, default: { a: [1] } };
    withDefaults(schema, undefined).a.push(2);
    expect(withDefaults(schema, undefined)).toEqual({ a: [1] });
  });

  test("no value passes a schema that does not compile", async () => {
    expect(await said(valueProblems(ruled(text, "isSemver(self)"), "a"))).toBe(
      `cannot be checked, because its schema is not valid: ${RULES}[0].rule is not valid: Ironherd has no function isSemver(_)`,
    );
  });

  const numbers = Array.from({ length: 1_000 }, (_, index) => index);
  const ofNumbers = (source) => said(valueProblems(ruled({ type: "array", items: integer }, source), numbers));

  test("a rule may loop over a long list", async () => {
    expect(await ofNumbers("self.map(x, x + 1).filter(x, x > 0).size() == 1000")).toBe("");
  });

  test("a rule needs no estimate of its cost", async () => {
    expect(await ofNumbers("self.map(x, string(x)).join('-').startsWith('0-1-2')")).toBe("");
  });

  test.for([
    "self.all(a, self.all(b, self.all(c, self.all(d, true)))) || true",
    `['a']${".map(s, s + s)".repeat(40)} == []`,
    `[1]${".map(s, [s, s])".repeat(40)}.all(s, '%s'.format([s]) != '')`,
    `['aaaa']${".map(s, s.replace('a', s))".repeat(8)} == []`,
  ])("a rule's work is bounded: %#", async (source) => {
    expect(await ofNumbers(source)).toBe(`cannot be checked, because the rule ${source} exceeds the cost limit`);
  });
});

needs("kubernetes")("a real API server agrees", () => {
  const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
  const SAMPLES = "/apis/test.example.com/v1/samples";
  const STRICT = "?dryRun=All&fieldValidation=Strict";
  const crd = (plural, kind, properties) => ({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.test.example.com` },
    spec: {
      group: "test.example.com",
      scope: "Cluster",
      names: { plural, kind },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: object(properties) } }],
    },
  });
  const sample = (metadata, field, value) => ({
    apiVersion: "test.example.com/v1",
    kind: "Sample",
    metadata,
    [field]: value,
  });

  let lab;
  beforeAll(async () => {
    lab = await startKubernetes();
    const properties = Object.fromEntries(rows.map(({ field, schema }) => [field, schema]));
    const { status, body } = await lab.request("POST", CRDS, crd("samples", "Sample", properties));
    if (status !== 201) throw new Error(body.message);
    await lab.kubectl(["wait", "--for=condition=Established", "crd/samples.test.example.com"]);
  });
  afterAll(() => lab?.stop());

  async function send({ field, value, old }) {
    if (old === undefined) return lab.request("POST", SAMPLES + STRICT, sample({ name: "new" }, field, value));
    const { metadata } = (await lab.request("POST", SAMPLES, sample({ generateName: "old-" }, field, old))).body;
    return lab.request("PUT", `${SAMPLES}/${metadata.name}${STRICT}`, sample(metadata, field, value));
  }

  test.for(rows)("$title", async (row) => {
    const { status, body } = await send(row);
    const value = withDefaults(row.schema, row.value);
    const refused = (await valueProblems(row.schema, value, row.old)).length > 0;
    const theirs = status < 300 ? body[row.field] : [400, 422].includes(status) ? "refused" : body;
    expect(theirs).toEqual(refused ? "refused" : value);
  });

  test.for(SCHEMAS)("a schema is refused: $problem", async ({ schema }) => {
    const { status, body } = await lab.request("POST", CRDS + STRICT, crd("others", "Other", { value: schema }));
    expect([400, 422]).toContain(status);
    expect(body.message).toMatch(/properties[[.]value|JSONSchemaProps/);
  });
});
