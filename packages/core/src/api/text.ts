import { InputError } from "./errors.ts";

/** Text as people save it: UTF-8, or UTF-16 with a byte-order mark, as PowerShell writes it. */
export function decodeText(bytes: Buffer, name = "it"): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new InputError(`${name} is not ${encoding.toUpperCase()} text: save it as UTF-8`);
  }
}
