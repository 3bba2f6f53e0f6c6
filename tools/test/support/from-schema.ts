// Makes specs that one of upstream's CRD schemas accepts: at random, or with a chosen field set to its empty value.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sharedFolder } from "@ironherd/tools";
import fc from "fast-check";
import { parse } from "yaml";

export function upstreamCrd({ group, plural }) {
  const files = ["crds", "classes", "pools", "ipam"].map((folder) =>
    join(sharedFolder(), "upstream", folder, `${group}_${plural}.yaml`),
  );
  const file = files.find((one) => existsSync(one));
  return file && parse(readFileSync(file, "utf8"));
}

/** Upstream's schemas take any text for most of these, but only such values can work. */
const SAMPLES: [RegExp, unknown][] = [
  [/\bregion$/, "eu-west-1"],
  [/\bversion$/, "v1.34.0"],
  [/\bapiVersion$/, "infrastructure.cluster.x-k8s.io/v1beta2"],
  [/\b(templateRef|(infrastructure|config)Ref)\.kind$/, "AWSMachineTemplate"],
  [/\bmachineNaming\.template$/, "{{ .random }}"],
  [/\bmatchExpressions\.operator$/, "In"],
  [/\bstatus$/, "False"],
  [/\beffect$/, "NoSchedule"],
  [/\bunhealthyInRange$/, "[1-5]"],
  [/\bafter$/, "2030-01-31T12:00:00Z"],
  [/(Duration|CoolDown|Warmup|heartbeatTimeout)$/, "300s"],
  [/ipv6\.?cidrBlocks?$/i, "2001:db8::/56"],
  [/(cidrs?|cidrBlocks?|pools\.subnet)$/i, "10.0.0.0/24"],
  [/\b(macAddress\.string|bootMACAddress)$/, "52:54:00:12:34:56"],
  [
    /\b(start|end|ipAddress|nextHop|network|gateway(\.string)?|(floating|fixed)IP|dns(Nameservers|Servers)?|(excludedA|a)ddresses|address)$/,
    "10.0.0.1",
  ],
  [/\b(url|endpoint)$/, "https://files.example/a"],
  [/\b(path|device)$/, "/spec/a"],
  [/\bpermissions$/, "0640"],
  [/\b(token|tlsBootstrapToken)$/, "abcdef.0123456789abcdef"],
  [/\bnamespace$/, "default"],
  [/\broleARN$/, "arn:aws:iam::123456789012:role/a"],
  [/\bs3Bucket\.name$/, "bucket"],
  [/\bpartitionType$/, "Linux"],
  [/\badditionalConfig$/, "{}"],
  [/\bcertificateAuthorityData$/, "YQ=="],
];

function sample(schema, name) {
  if (schema.enum) return schema.enum.find(Boolean);
  if (schema.properties) {
    const names = schema.required ?? Object.keys(schema.properties).slice(0, schema.minProperties ?? 0);
    return Object.fromEntries(names.map((key) => [key, sample(schema.properties[key], `${name}.${key}`)]));
  }
  if (schema.items) return [sample(schema.items, name)];
  if (schema.type === "object") return {};
  if (schema.type === "boolean") return true;
  if (schema.type !== "string") return Math.max(schema.minimum ?? 1, 1);
  return SAMPLES.find(([names]) => names.test(name))?.[1] ?? "a";
}

/** Undefined where the schema refuses it. */
function emptyValue(schema) {
  if (schema.type === "array") return schema.minItems ? undefined : [];
  if (schema.type === "object") return schema.minProperties || schema.required ? undefined : {};
  const isFree = !schema.minLength && !schema.format && new RegExp(schema.pattern ?? "").test("");
  return schema.type === "string" && isFree && (schema.enum?.includes("") ?? true) ? "" : undefined;
}

/** The path of each optional field that may be empty, with 0 for an item of a list. */
export function emptiableFields(schema, path = []) {
  if (schema.items) return emptiableFields(schema.items, [...path, 0]);
  return Object.entries(schema.properties ?? {}).flatMap(([key, field]) => [
    ...(!schema.required?.includes(key) && emptyValue(field) !== undefined ? [[...path, key]] : []),
    ...emptiableFields(field, [...path, key]),
  ]);
}

/** A value with its required fields and with each of these paths, whose last field is empty or, with `unset`, absent. */
export function valueWith(schema, paths, { unset = false } = {}, name = "") {
  const deeper = paths.filter((path) => path.length > 0);
  if (deeper.length === 0) return paths.length === 0 ? sample(schema, name) : unset ? undefined : emptyValue(schema);
  const below = (step) => deeper.filter(([first]) => first === step).map(([, ...rest]) => rest);
  if (schema.items) return [valueWith(schema.items, below(0), { unset }, name)];
  const chosen = deeper.map(([key]) => [
    key,
    valueWith(schema.properties[key], below(key), { unset }, `${name}.${key}`),
  ]);
  return JSON.parse(JSON.stringify({ ...sample(schema, name), ...Object.fromEntries(chosen) }));
}

/** Any subset of the optional fields, with any of their enum's values, any truth value, a bound, or the empty value. */
export function arbitraryOf(whole, name = "") {
  const schema = { ...whole, ...whole.allOf?.[0] };
  if (schema.enum) return fc.constantFrom(...schema.enum);
  if (schema.type === "boolean") return fc.boolean();
  if (schema.type === "integer")
    return fc.constantFrom(schema.minimum ?? 0, sample(schema, name), schema.maximum ?? 100);
  if (schema.items)
    return fc.array(arbitraryOf(schema.items, name), {
      minLength: schema.minItems ?? 0,
      maxLength: schema.minItems || 1,
    });
  if (!schema.properties) return fc.constant(sample(schema, name));
  const optional = Object.keys(schema.properties).filter((key) => !schema.required?.includes(key));
  const minLength = schema.required ? 0 : Math.min(schema.minProperties ?? 0, optional.length);
  return fc.subarray(optional, { minLength, maxLength: Math.min(3, optional.length) }).chain((chosen) => {
    const fields = [...(schema.required ?? []), ...chosen].map((key) => {
      const [field, empty] = [
        arbitraryOf(schema.properties[key], `${name}.${key}`),
        chosen.includes(key) ? emptyValue(schema.properties[key]) : undefined,
      ];
      return [key, empty === undefined ? field : fc.oneof({ arbitrary: field, weight: 4 }, fc.constant(empty))];
    });
    return fc.record(Object.fromEntries(fields), { noNullPrototype: true });
  });
}
