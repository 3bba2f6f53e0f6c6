// Standard output carries results, and only data where data was asked for. All else goes to standard error.
export type Format = "json" | "yaml";

export const isData = (output: string | undefined): output is Format => output === "json" || output === "yaml";

export const print = (text: string) => void process.stdout.write(`${text}\n`);

export const note = (text: string) => void process.stderr.write(`${text}\n`);

/** Prints a human-readable result, to standard error if standard output carries data. */
export const resultPrinter = ({ output }: { output?: string }) => (isData(output) ? note : print);

export async function formatData(value: unknown, format: Format): Promise<string> {
  if (format === "json") return JSON.stringify(value, undefined, 2);
  const { stringify } = await import("yaml");
  // 1.1 quotes the likes of "on" and "no", which kubectl would read as booleans.
  return stringify(value, { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 }).trimEnd();
}

export const printData = async (value: unknown, format: Format) => print(await formatData(value, format));

export const asList = (items: readonly unknown[]) => ({ apiVersion: "v1", kind: "List", items });

/** Removes control characters, so that text from clouds and clusters cannot control the terminal. */
export const printable = (text: string) => text.replaceAll(/\p{Cc}+/gu, " ");

export function renderTable(rows: readonly (readonly string[])[]): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  return rows
    .map((row) =>
      row
        .map((cell, column) => printable(cell).padEnd(widths[column] ?? 0))
        .join("   ")
        .trimEnd(),
    )
    .join("\n");
}

/** As documents in YAML, or as one List in JSON. */
export const formatObjects = async (objects: readonly unknown[], output: string | undefined) =>
  output === "json"
    ? formatData(asList(objects), output)
    : (await Promise.all(objects.map((object) => formatData(object, "yaml")))).join("\n---\n");
