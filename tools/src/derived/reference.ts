// The reference, from the same schemas that validate manifests and make the CRDs.

import { cloudConfigProvider, type Kind, loadProviders, Registry } from "@ironherd/core";
import { UNSUPPORTED_KINDS } from "@ironherd/core/engine";
import * as z from "zod";

interface Schema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema | boolean;
  "x-ironherd-unsupported"?: unknown[];
  "x-kubernetes-int-or-string"?: boolean;
}

interface Field {
  path: string;
  schema: Schema;
  required: boolean;
}

function* fieldsOf(schema: Schema, path = ""): Generator<Field> {
  if (schema.items) yield* fieldsOf(schema.items, `${path}[]`);
  for (const [key, field] of Object.entries(schema.properties ?? {})) {
    const inner = path ? `${path}.${key}` : key;
    yield { path: inner, schema: field, required: schema.required?.includes(key) ?? false };
    yield* fieldsOf(field, inner);
  }
}

const specFields = (kind: Kind) => [
  ...fieldsOf(z.toJSONSchema(kind.spec, { target: "openapi-3.0", io: "input", unrepresentable: "any" }) as Schema),
];

function typeOf(schema: Schema): string {
  if (schema.enum) return schema.enum.map((value) => `\`${String(value) || '""'}\``).join(", ");
  if (schema["x-kubernetes-int-or-string"]) return "integer or text";
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.type === "object" && !schema.properties) return "map";
  return { string: "text", object: "fields" }[schema.type ?? ""] ?? schema.type ?? "any";
}

const cell = (text: string) => text.replaceAll("|", "\\|").replaceAll("<", "\\<");
const table = (heading: string[], rows: string[][]) =>
  [heading, heading.map(() => "---"), ...rows].map((row) => `| ${row.map(cell).join(" | ")} |`).join("\n");

const isUnsupported = ({ schema }: Field) => schema["x-ironherd-unsupported"] !== undefined;

/** The kind whose whole spec stands at a path of another, and is described only once. */
function embedded(kind: Kind, all: readonly Kind[]): { path: string; kind: Kind } | undefined {
  const named = (name: string) => all.find((candidate) => candidate.kind === name);
  const inner = kind.kind.endsWith("Template") ? named(kind.kind.replace(/Template$/, "")) : undefined;
  if (inner) return { path: "template.spec", kind: inner };
  const [path, name = ""] =
    {
      MachineSet: ["template.spec", "Machine"],
      MachineDeployment: ["template.spec", "Machine"],
      KubeadmControlPlane: ["kubeadmConfigSpec", "KubeadmConfig"],
    }[kind.kind] ?? [];
  return path ? { path, kind: named(name)! } : undefined;
}

function ownFields(kind: Kind, all: readonly Kind[]): Field[] {
  const inner = embedded(kind, all);
  return specFields(kind)
    .filter(({ path }) => !inner || !path.startsWith(`${inner.path}.`))
    .map((field) =>
      field.path === inner?.path
        ? { ...field, schema: { type: "object", description: `As in ${inner.kind.kind}.` } }
        : field,
    );
}

function section(kind: Kind, all: readonly Kind[]): string {
  const rows = ownFields(kind, all)
    .filter((field) => !isUnsupported(field))
    .map(({ path, schema, required }) => {
      const traits = [
        typeOf(schema),
        ...(required ? ["required"] : []),
        ...(kind.immutable?.includes(path) ? ["fixed once set"] : []),
        ...(schema.default === undefined ? [] : [`\`${JSON.stringify(schema.default)}\` unless set`]),
      ];
      return [`\`${path}\``, traits.join("; "), schema.description ?? ""];
    });
  const earlier = Object.keys(kind.convertsFrom ?? {}).map((version) => `, also read as \`${version}\``);
  const about = `\`${kind.group}/${kind.version}\`${earlier.join("")}. ${kind.description}`;
  return [
    `## ${kind.kind}`,
    about,
    ...(rows.length > 0 ? [table(["Field of the spec", "Type", "Meaning"], rows)] : []),
  ].join("\n\n");
}

const NOTICE = "Generated from the schemas by `npm run derive`.";

const REFUSED_VALUES = [
  [
    "A value that Ironherd lacks",
    "An AWS `loadBalancerType` of `alb` or `elb`, or a `healthCheckProtocol` of `UDP` or `TLS`",
  ],
  [
    "A setting is missing",
    "An AWS `region`, a new subnet's zone or block, a partition's `placementGroupName`; an OpenStack network or API address; an IPPool's range; a mount point",
  ],
  ["A reference names nothing", "A filter without criteria, or a reference without an ID or a name"],
  ["A reference has the wrong kind", "A template as a MachinePool's infrastructure or bootstrap config"],
  [
    "Two settings contradict each other",
    "`minSize` above `maxSize`; `managedSubnets` beside `network`; a `floatingIP` while they are turned off; local and external etcd; discovery by token and by file; a `providerID` in a pool's template",
  ],
];

function index(all: readonly Kind[], pages: [string, readonly Kind[]][]): string {
  const lacking = UNSUPPORTED_KINDS.map(({ kinds, instead }) => [kinds.join(", "), instead]);
  const fields = all.flatMap((kind) => {
    const paths = ownFields(kind, all)
      .filter(isUnsupported)
      .map(({ path }) => `\`${path}\``);
    return paths.length > 0 ? [[kind.kind, paths.join(", ")]] : [];
  });
  return [
    "# Reference",
    NOTICE,
    table(
      ["Page", "Kinds"],
      pages.map(([name, kinds]) => [`[${name}](reference/${name}.md)`, kinds.map(({ kind }) => kind).join(", ")]),
    ),
    "## Not supported",
    "`up` refuses these by name, and `ironherd doctor` lists those that a cluster's objects use. A field that only repeats\nupstream's default is accepted.",
    table(["Kinds", "What to do"], lacking),
    table(["Kind", "Fields of the spec"], fields),
    "AWS's IPAM pools, own public IPv4 pools and carrier gateways are refused because moto, against which the provider is\ntested, has none of them.",
    "### Values that upstream admits",
    "Upstream stores these, and then fails on them or ignores one of two settings. Ironherd refuses them at once, by the\nfield's name.",
    table(["Mistake", "Where"], REFUSED_VALUES),
  ].join("\n\n");
}

export async function referencePages(): Promise<[path: string, text: string][]> {
  const registry = new Registry([...(await loadProviders({ beside: import.meta.dirname })), cloudConfigProvider]);
  const { kinds } = registry;
  const pages: [string, readonly Kind[]][] = [
    ["core", kinds.filter((kind) => !registry.providerOf(kind))],
    ...registry.providers.map(({ name, kinds: own }): [string, readonly Kind[]] => [name, own]),
  ];
  return [
    ["docs/reference.md", `${index(kinds, pages)}\n`],
    ...pages.map(([name, own]): [string, string] => [
      `docs/reference/${name}.md`,
      `${[`# Reference: ${name}`, NOTICE, ...own.map((kind) => section(kind, kinds))].join("\n\n")}\n`,
    ]),
  ];
}
