import { hex, toBytes, toText } from "../bytes.ts";
import { Fault } from "../errors.ts";
import { joinWithin, show } from "../format.ts";
import { Version } from "../semver.ts";
import { Complex, fromJson, isDict, isList, isNil, sortedEntries, type Value } from "../values.ts";
import { characters, deep, fixed, type Functions } from "./signature.ts";

const ESCAPED = /[\u2028\u2029]/g;
const ESCAPED_FOR_HTML = /[<>&\u2028\u2029]/g;

/** Whether Go can marshal it: JSON has no NaN, infinity or complex number. */
export function hasJsonForm(value: Value): boolean {
  if (isList(value) || isDict(value)) return [...value.values()].every(hasJsonForm);
  return typeof value === "number" ? Number.isFinite(value) : !(value instanceof Complex);
}

/** JSON.stringify cannot write a 64-bit integer, and puts numeric keys first where Go sorts all keys as text. */
function write(value: Value, escaped: RegExp, margin: string | undefined): string {
  if (isNil(value)) return "null";
  if (typeof value === "number") return Object.is(value, -0) ? "-0" : String(value);
  if (typeof value === "string" || value instanceof Version) {
    const text = JSON.stringify(toText(String(value)));
    return toBytes(text.replace(escaped, (character) => `\\u${hex(character.charCodeAt(0), 4)}`));
  }
  if (!isList(value) && !isDict(value)) return show(value);
  if (value.isNil) return "null";
  const inner = margin && `${margin}  `;
  const item = (child: Value) => write(child, escaped, inner);
  const comma = `,${inner ?? ""}`;
  const items = isList(value)
    ? joinWithin(value, comma, item)
    : joinWithin(sortedEntries(value), comma, ([key, child]) => `${item(key)}:${margin ? " " : ""}${item(child)}`);
  const body = items && margin ? inner + items + margin : items;
  return isList(value) ? `[${body}]` : `{${body}}`;
}

const writer = (escaped: RegExp, margin: string | undefined, must: boolean) =>
  fixed([deep], (value) => {
    if (hasJsonForm(value)) return write(value, escaped, margin);
    if (must) throw new Fault("the value holds a number that JSON cannot");
    return "";
  });

const reader = (must: boolean) =>
  fixed([characters], (bytes, budget) => {
    let parsed: unknown;
    try {
      parsed = JSON.parse(toText(bytes));
    } catch {
      // The parser's message quotes the text, which may be a variable's value.
      if (must) throw new Fault("the text is not JSON");
    }
    return fromJson(parsed, budget);
  });

export const json: Functions = {
  toJson: writer(ESCAPED_FOR_HTML, undefined, false),
  mustToJson: writer(ESCAPED_FOR_HTML, undefined, true),
  toPrettyJson: writer(ESCAPED_FOR_HTML, "\n", false),
  mustToPrettyJson: writer(ESCAPED_FOR_HTML, "\n", true),
  toRawJson: writer(ESCAPED, undefined, true),
  mustToRawJson: writer(ESCAPED, undefined, true),
  fromJson: reader(false),
  mustFromJson: reader(true),
};
