// Only cloud-init can fill in a placeholder, so in the cluster's stored configuration each one keeps the value that the
// first machine gave it. Pure.

import { leaves } from "../api/checks.ts";
import { isMapping } from "../api/prune.ts";
import { hasPlaceholders } from "../bootstrap/yaml.ts";

export interface Filling {
  /** The configurations of the existing Machines. A text that they spell out is no placeholder's value. */
  earlier?: readonly unknown[];
  /** Called for each field whose placeholder has no stored value that fits it. */
  onUnfilled?: (field: string) => void;
}

const isTemplate = (value: unknown): value is string => typeof value === "string" && hasPlaceholders(value);

const nameOf = (item: unknown) => (isMapping(item) && typeof item.name === "string" ? item.name : undefined);

/** Whether the text has what stands before the template's first placeholder and after its last. */
function fits(template: string, text: unknown): text is string {
  const parts = template.split(/\{[{%]|[}%]\}/);
  return typeof text === "string" && text.startsWith(parts[0]!) && text.endsWith(parts.at(-1)!);
}

// kubeadm's v1beta3 has flags as a mapping, and v1beta4 as a list of names and values.
const asList = (stored: unknown): unknown[] =>
  Array.isArray(stored) ? stored : Object.entries(asMapping(stored)).map(([name, value]) => ({ name, value }));

function asMapping(stored: unknown): Record<string, unknown> {
  if (!Array.isArray(stored)) return isMapping(stored) ? stored : {};
  return Object.fromEntries(stored.filter(isMapping).map(({ name, value }) => [String(name), value]));
}

function filledList(wanted: unknown[], stored: unknown, filling: Filling, path: string[]): unknown[] {
  // kubeadm stores SANs in lower case.
  const spelt = new Set(leaves([wanted, filling.earlier]).map(([, leaf]) => String(leaf).toLowerCase()));
  const spare = asList(stored).filter((item) => typeof item !== "string" || !spelt.has(item.toLowerCase()));
  const take = (matches: (item: unknown) => boolean) => {
    const index = spare.findIndex(matches);
    return index < 0 ? undefined : spare.splice(index, 1)[0];
  };
  return wanted.flatMap((item) => {
    const name = nameOf(item);
    const own = take((other) => (isTemplate(item) ? fits(item, other) : name !== undefined && nameOf(other) === name));
    const filled = filledIn(item, own, filling, name === undefined ? path : [...path, name]);
    return leaves(filled).length === leaves(item).length ? [filled] : [];
  });
}

/** `wanted`, with the stored value for each text with placeholders. One that has none is left out. */
export function filledIn(wanted: unknown, stored: unknown, filling: Filling, path: string[] = []): unknown {
  if (Array.isArray(wanted)) return filledList(wanted, stored, filling, path);
  if (isMapping(wanted)) {
    const own = asMapping(stored);
    const fields = Object.entries(wanted).map(([key, field]) => [
      key,
      filledIn(field, own[key], filling, [...path, key]),
    ]);
    return Object.fromEntries(fields);
  }
  if (!isTemplate(wanted)) return wanted;
  if (!fits(wanted, stored)) filling.onUnfilled?.(path.join("."));
  return stored;
}
