// Renders the Go templates of a class.

import { isInputError, messageOf } from "../../api/errors.ts";
import { digest, type Fields } from "../../api/json.ts";
import { MAX_LABEL_LENGTH } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { objectName } from "../../api/schema.ts";
import { parseYamlDocument } from "../../api/yaml.ts";
import { cannotExpand } from "./errors.ts";
import { parseTemplate, type Template, TemplateError } from "./template/template.ts";

const MOST_CACHED = 1_000;
const RANDOM_LENGTH = 5;

const parsed = new Map<string, Template>();

function compiled(text: string): Template {
  if (parsed.size >= MOST_CACHED) parsed.clear();
  if (!parsed.has(text)) parsed.set(text, parseTemplate(text));
  return parsed.get(text)!;
}

/** `what` names the template in the error. */
function rendering<T>(what: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof TemplateError) throw cannotExpand(`${what} fails: ${error.message}`);
    throw isInputError(error) ? cannotExpand(`${what} gives no valid YAML: ${messageOf(error)}`) : error;
  }
}

export const renderValue = (what: string, text: string, variables: Fields) =>
  rendering(what, () => parseYamlDocument(compiled(text).render(variables), "kubectl") ?? null);

/** `suffix` is kept when the name has to be shortened. */
export const fitted = (name: string, suffix: string) =>
  name.length > MAX_LABEL_LENGTH ? name.slice(0, MAX_LABEL_LENGTH - suffix.length) + suffix : name;

/** `.random` follows from the Cluster and the part, so that `plan` knows the name, and a retry makes no second object. */
export function nameFor({ metadata }: KubeObject, part: string, pattern: string, more: Fields = {}): string {
  const random = digest([metadata.namespace, metadata.name, part], RANDOM_LENGTH);
  const data = { cluster: { name: metadata.name }, random, ...more };
  const what = `the naming template of ${part}`;
  const name = fitted(
    rendering(what, () => compiled(pattern).render(data, { missingKey: "error" })),
    random,
  );
  if (!objectName.safeParse(name).success) throw cannotExpand(`${what} gives "${name}", which is not a valid name`);
  return name;
}
