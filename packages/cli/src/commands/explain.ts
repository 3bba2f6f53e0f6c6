import { findKind } from "@ironherd/core/engine";
import { crdOf, InputError } from "@ironherd/core/provider";
import { type GlobalOptions, loadRegistry } from "../context.ts";
import { isData, print, printData } from "../output/data.ts";

interface Schema {
  type?: string;
  description?: string;
  enum?: unknown[];
  default?: unknown;
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema | boolean;
}

const elementOf = (schema: Schema) =>
  schema.items ?? (typeof schema.additionalProperties === "object" ? schema.additionalProperties : undefined);

/** The schema whose fields lie below this one, through lists and maps. */
const innermost = (schema: Schema): Schema => (elementOf(schema) ? innermost(elementOf(schema)!) : schema);

/** In kubectl's notation. */
function typeOf(schema: Schema): string {
  const element = elementOf(schema);
  if (element) return `${schema.items ? "[]" : "map[string]"}${typeOf(element)}`;
  return schema.type === "object" ? "Object" : (schema.type ?? "Object");
}

const proseOf = ({ description, enum: choices, default: unlessSet }: Schema) =>
  [
    description,
    choices && `One of: ${choices.filter((one) => one !== "").join(", ")}.`,
    unlessSet !== undefined && `Default: ${JSON.stringify(unlessSet)}.`,
  ].filter((line) => typeof line === "string");

function fieldLines(schema: Schema, recursive: boolean, indent = "  "): string[] {
  const { properties = {}, required = [] } = innermost(schema);
  return Object.keys(properties)
    .toSorted()
    .flatMap((name) => [
      `${indent}${name}\t<${typeOf(properties[name]!)}>${required.includes(name) ? " -required-" : ""}`,
      ...(recursive
        ? fieldLines(properties[name]!, true, `${indent}  `)
        : proseOf(properties[name]!).map((line) => `${indent}  ${line}`)),
    ]);
}

export default async function explain(
  options: GlobalOptions & { recursive?: boolean },
  address: string,
): Promise<void> {
  const registry = await loadRegistry(options, "embedded");
  const [word = "", ...path] = address.split(".");
  const found = findKind(registry, word);
  const kind = registry.kind(found);
  if (!kind) throw new InputError(`${found.kind} is a kind of Kubernetes itself: use kubectl explain`);
  const { versions } = crdOf(kind).spec as { versions: { name: string; schema: { openAPIV3Schema: Schema } }[] };
  let schema = versions.find(({ name }) => name === kind.version)!.schema.openAPIV3Schema;
  for (const step of path) {
    const { properties = {} } = innermost(schema);
    const names = Object.keys(properties);
    if (!names.includes(step))
      throw new InputError(
        `${address} does not exist: ${names.length > 0 ? `in place of ${step}, there are ${names.join(", ")}` : `there is no field below the one before ${step}`}`,
      );
    schema = properties[step]!;
  }
  if (isData(options.output)) return printData(schema, options.output);
  const [prose, fields] = [proseOf(schema), fieldLines(schema, options.recursive ?? false)];
  const sections = [
    `GROUP:      ${kind.group}\nKIND:       ${kind.kind}\nVERSION:    ${kind.version}`,
    path.length > 0 && `FIELD: ${path.at(-1)} <${typeOf(schema)}>`,
    prose.length > 0 && ["DESCRIPTION:", ...prose].join("\n    "),
    fields.length > 0 && ["FIELDS:", ...fields].join("\n"),
  ];
  print(sections.filter(Boolean).join("\n\n"));
}
