import { Document, Scalar, type Tags, visit } from "yaml";

/** cloud-init fills these in as text, before any YAML is read. */
export const hasPlaceholders = (text: string) => /\{[{%]/.test(text);

/** What cloud-init's and kubeadm's parsers refuse, or take for a line break, unless it is escaped. */
const AWKWARD = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/gu;
const CONTROL = /(?![\t\n])\p{Cc}/u;
const HARMLESS = /^[\w/][\w./:@=,+ -]*$/;

/** A block needs no escapes, so neither a placeholder nor what replaces it can be mangled or end the text. */
function styleOf(text: string): Scalar.Type | undefined {
  if (HARMLESS.test(text)) return undefined;
  const fitsBlock = /^\S/.test(text.replace(/^ +/, "")) && !CONTROL.test(text) && text.search(AWKWARD) < 0;
  return fitsBlock && (text.includes("\n") || hasPlaceholders(text)) ? Scalar.BLOCK_LITERAL : Scalar.QUOTE_DOUBLE;
}

/** With that tag, the text `<<` would be written bare whatever its style. */
const withoutMerge = (tags: Tags) => tags.filter((tag) => typeof tag === "string" || !tag.tag.endsWith(":merge"));

/** YAML 1.1, in which every text comes back exactly as it went in. */
export function toYaml(value: unknown): string {
  const document = new Document(value, { version: "1.1", aliasDuplicateObjects: false, customTags: withoutMerge });
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value === "string") node.type = styleOf(node.value);
    },
  });
  return document
    .toString({ lineWidth: 0, doubleQuotedAsJSON: true, directives: false })
    .replaceAll(AWKWARD, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
