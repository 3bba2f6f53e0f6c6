// A cluster's own copies of its class's machine and bootstrap templates. A copy's spec is never edited: a change gets
// a new copy, whose name follows from its spec, and that replaces the Machines.

import type { TemplateObject } from "../../api/contract.ts";
import { type Difference, differences } from "../../api/differences.ts";
import { digest, equal, type Fields, nonEmpty } from "../../api/json.ts";
import { beside, ownedBy, sameKind, typeOf } from "../../api/meta.ts";
import type { StringMap } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { kindOf } from "../../reconciler/read.ts";
import { merged } from "../../sdk/derived.ts";
import type { Desired } from "../../sdk/desired.ts";
import type { ClassTemplate } from "./class.ts";
import { cannotExpand } from "./errors.ts";
import { ownLabels } from "./names.ts";
import { fitted } from "./rendering.ts";
import { clonedFrom, type Derived, mergedMetadata, type Scope } from "./scope.ts";
import { publicMetadata } from "./variables.ts";

export interface CopyRequest {
  source: ClassTemplate;
  /** The copy that is in use. */
  current: TypedReference | undefined;
  /** Its values may be secrets, so its changes are shown as digests. */
  confidential?: boolean;
}

export interface Copies {
  prefix: string;
  labels?: StringMap;
  /** Patches a template. A patch may use the names of all the copies. */
  patch: (source: ClassTemplate, names: string[]) => Fields | undefined;
}

export interface Copy extends Derived {
  /** How it differs from the copy that is in use. */
  changes: Difference[];
}

const SUFFIX_LENGTH = 8;
/** One name can depend on another, and the last round confirms both. */
const MOST_ROUNDS = 4;

export const concealed = ({ field, from, to }: Difference): Difference => {
  const hide = (value: unknown) => (value === undefined ? undefined : digest(value, 12));
  return { field, from: hide(from), to: hide(to) };
};

function copyOf(
  { cluster }: Scope,
  source: ClassTemplate,
  name: string,
  labels: StringMap | undefined,
  spec: Fields | undefined,
): Desired["object"] {
  const { apiVersion, kind, metadata, spec: whole } = source.object;
  const own = { labels: { ...ownLabels(cluster), ...labels }, annotations: clonedFrom(source) };
  return {
    apiVersion,
    kind,
    metadata: {
      ...beside(cluster, name),
      ...mergedMetadata(publicMetadata(metadata), own),
      ownerReferences: [ownedBy(cluster)],
    },
    // Upstream's CRDs refuse an empty mapping where they accept none.
    spec: nonEmpty(spec) || whole?.template?.spec ? { ...whole, template: { ...whole?.template, spec } } : whole,
  };
}

/** Fields that a webhook or a CRD has defaulted are no change. */
function changesTo(current: TemplateObject | undefined, object: Desired["object"]): Difference[] {
  if (!current || !sameKind(typeOf(current), typeOf(object)))
    return [{ field: "kind", from: current?.kind, to: object.kind }];
  const withSpec = (spec: TemplateObject["spec"]) => ({ ...spec, template: { spec: {}, ...spec?.template } });
  return differences(withSpec(current.spec), withSpec(merged(object, current).spec as Fields), "spec");
}

export async function copyTemplates(
  scope: Scope,
  requests: CopyRequest[],
  { prefix, labels, patch }: Copies,
): Promise<Copy[]> {
  const inUse = await Promise.all(
    requests.map(async ({ current }) => current && scope.getOwn<TemplateObject>(kindOf(current), current.name)),
  );
  let names = requests.map(({ current }) => current?.name ?? prefix);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const objects = requests.map(({ source }, index) =>
      copyOf(scope, source, names[index]!, labels, patch(source, names)),
    );
    const changes = objects.map((object, index) => changesTo(inUse[index], object));
    const wanted = objects.map(({ spec }, index) => {
      const suffix = digest([scope.cluster.metadata.name, prefix, spec], SUFFIX_LENGTH);
      return changes[index]!.length === 0 ? inUse[index]!.metadata.name : fitted(prefix + suffix, suffix);
    });
    if (!equal(wanted, names)) names = wanted;
    else
      return Promise.all(
        objects.map((object, index) => finish(scope, requests[index]!, object, inUse[index], changes[index]!)),
      );
  }
  throw cannotExpand(
    `a patch writes the name of a ${requests[0]!.source.ref.kind} into that template, so it would be replaced for ever`,
  );
}

async function finish(
  scope: Scope,
  { current, confidential }: CopyRequest,
  object: Desired["object"],
  inUse: TemplateObject | undefined,
  changes: Difference[],
): Promise<Copy> {
  // Without the copy, nothing tells whether the Machines are up to date.
  if (current && !inUse && current.name !== object.metadata.name)
    throw cannotExpand(`${current.kind} ${current.name} is in use and does not exist: create it again`);
  const shown = (inUse ? changes : []).map((change) => ({ ...change, field: `${object.kind} ${change.field}` }));
  return {
    object,
    merges: true,
    present: await scope.getOwn(typeOf(object), object.metadata.name),
    changes: confidential ? shown.map(concealed) : shown,
  };
}
