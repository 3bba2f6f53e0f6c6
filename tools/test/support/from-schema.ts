// Makes specs that one of upstream's CRD schemas accepts, with a chosen field set to its empty value.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sharedFolder } from "@ironherd/tools";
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
  [/^region$/, "eu-west-1"],
  [/^version$/, "v1.34.0"],
  [/^apiVersion$/, "infrastructure.cluster.x-k8s.io/v1beta2"],
  [/^(cidr|cidrBlock)$/, "10.0.0.0/24"],
  [/^(start|end|ipAddress|nextHop|network)$/, "10.0.0.1"],
  [/^(url|endpoint)$/, "https://files.example/a"],
  [/^(path|device)$/, "/a"],
  [/^token$/, "abcdef.0123456789abcdef"],
  [/^(namespace)$/, "default"],
];

function sample(schema, name) {
  if (schema.enum) return schema.enum.find(Boolean);
  if (schema.properties) {
    const names = schema.required ?? Object.keys(schema.properties).slice(0, schema.minProperties ?? 0);
    return Object.fromEntries(names.map((key) => [key, sample(schema.properties[key], key)]));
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
  const chosen = deeper.map(([key]) => [key, valueWith(schema.properties[key], below(key), { unset }, key)]);
  return JSON.parse(JSON.stringify({ ...sample(schema, name), ...Object.fromEntries(chosen) }));
}
