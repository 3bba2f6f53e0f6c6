import { parse, stringify } from "yaml";

const utf16 = (text) => Buffer.from(`\uFEFF${text}`, "utf16le");
const crlf = (text) => text.replaceAll("\n", "\r\n");

/** The same text as editors and shells save it. */
export const AS_SAVED: [string, (text: string) => Buffer][] = [
  ["with a byte-order mark and CRLF", (text) => Buffer.from(`\uFEFF${crlf(text)}`)],
  ["in UTF-16, from PowerShell", (text) => utf16(crlf(text))],
  ["in big-endian UTF-16", (text) => utf16(text).swap16()],
  ["without its last line break", (text) => Buffer.from(text.trimEnd())],
  ["with comments and trailing spaces", (text) => Buffer.from(`# café\n\n${text.replaceAll("\n", "  \n")}# end\n`)],
];

/** And the same YAML document as tools write it. */
export const YAML_AS_SAVED: typeof AS_SAVED = [
  ...AS_SAVED,
  ["among empty documents", (text) => Buffer.from(`---\n# nothing\n---\n${text}---\n`)],
  ["as JSON", (text) => Buffer.from(JSON.stringify(parse(text), undefined, "\t"))],
  [
    "behind a merge key",
    (text) =>
      Buffer.from(
        `<<: &all ${stringify(parse(text), { collectionStyle: "flow", lineWidth: 0 }).replaceAll("\n", " ")}\n`,
      ),
  ],
];
